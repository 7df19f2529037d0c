package watchdog

import (
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"go.uber.org/goleak"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

const (
	warnAfter    = 4 * time.Second
	timeoutAfter = 10 * time.Second
	abortGrace   = 20 * time.Second
	// slack is how late a deadline may be.
	slack   = 500 * time.Millisecond
	noLimit = -1
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a running engine among fakes.
type rig struct {
	*Engine
	t      *testing.T
	log    *journal
	front  *fakeHost
	gpu    *fakegpu.Driver
	job    *fakePeers
	local  cluster.Local
	serial atomic.Uint64
	over   chan struct{}
}

// watch runs test in a bubble, which also fails if a goroutine outlives Stop.
func watch(t *testing.T, action core.Action, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, log: &journal{}, gpu: fakegpu.New(t), over: make(chan struct{})}
		r.front = &fakeHost{t: t, log: r.log, driver: r.gpu, lent: map[core.Mark]int{}}
		r.job = &fakePeers{log: r.log}
		var err error
		r.Engine, err = Start(Parts{
			Settings: settings.Settings{Policy: core.Policy{Warn: warnAfter, Timeout: timeoutAfter}, Action: action, AbortGrace: abortGrace},
			Host:     r.front, Driver: r.gpu,
			Join: func(local cluster.Local) (Peers, error) { r.local = local; return r.job, nil },
		})
		require.NoError(t, err)
		defer r.finish()
		test(t, r)
	})
}

func (r *rig) finish() {
	close(r.over)
	synctest.Wait()
	r.exiting.Store(false) // this process lives on
	r.Stop(nil)
	pass(time.Second) // callers that were dozing return
}

// block returns when the test is over.
func (r *rig) block() { <-r.over }

// pass lets d go by, and everything that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// onThread makes a call as a thread of the host does, and passes on its result.
func onThread(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		result <- call()
	}()
	return result
}

func (r *rig) register(name string, config GroupConfig) core.GroupID {
	id := core.GroupID(r.serial.Inc())
	config.Key, config.Name, config.Size = name, name, 2
	r.Register(id, config)
	return id
}

func (r *rig) group(name string) core.GroupID { return r.register(name, GroupConfig{}) }

// work is an all_reduce that the GPU has started.
type work struct {
	gpu *fakegpu.Driver
	end core.Mark
}

func (w work) finish() { w.gpu.Pass(w.end) }

func (r *rig) submit(group core.GroupID) work { return r.submitOn(0, group, uintptr(group)) }

func (r *rig) submitOn(context int, group core.GroupID, stream uintptr) work {
	record := Record{Work: core.WorkID(r.serial.Inc()), Group: group, Stream: stream, Context: uint16(context), OpKind: core.AllReduce}
	record.Kind, record.Mark = RecordBegin, r.front.lend(context)
	r.gpu.Pass(record.Mark)
	r.front.put(record)
	record.Kind, record.Mark = RecordEnd, r.front.lend(context)
	r.front.put(record)
	return work{r.gpu, record.Mark}
}

// graph captures one all_reduce between the hooks.
func (r *rig) graph(group core.GroupID) (*fakegpu.Graph, capture.Node) {
	id := r.serial.Inc()
	stream := capture.Stream(id)
	drained := r.BeginCapture(capture.ID(id), "decode", 0, noLimit)
	g := r.gpu.Capture(capture.GraphHandle(id), stream)
	begun := r.BeginCaptured(Captured{Work: core.WorkID(id), Group: group, Stream: stream}, []core.Op{{Kind: core.AllReduce}}, false)
	kernel := g.Kernel(stream)
	_, ended := r.EndCaptured(core.WorkID(id), capture.Launched)
	g.End()
	assert.NoError(r.t, errors.Join(drained, begun, ended, r.EndCapture(capture.ID(id), 0, g.Handle)))
	return g, kernel
}

func (r *rig) drain(limit time.Duration) error { return r.Drain(new(core.Ticket), limit) }

func (r *rig) stats() Stats {
	stats, err := r.Stats(0)
	assert.NoError(r.t, err)
	return stats
}

func (r *rig) noticeKinds() (kinds []NoticeKind) {
	for notice, err := r.WaitForNotice(0, 0); err == nil; notice, err = r.WaitForNotice(notice.Serial, 0) {
		kinds = append(kinds, notice.Kind)
	}
	return kinds
}

// assertExitsIn checks that the process lives for nearly d more, and is ended soon after.
func (r *rig) assertExitsIn(d time.Duration) {
	r.t.Helper()
	pass(d - time.Millisecond)
	assert.Zero(r.t, r.front.exitCode.Load(), "ended early")
	pass(slack)
	assert.EqualValues(r.t, ExitCode, r.front.exitCode.Load())
}

func (r *rig) assertLivesOn() {
	r.t.Helper()
	pass(2 * (timeoutAfter + abortGrace))
	assert.Empty(r.t, r.log.with("host.Exit", "host.TurnOff"))
}

func (r *rig) assertSaidOnce(text string) {
	r.t.Helper()
	assert.Len(r.t, r.log.with(text), 1, "%q in %q", text, r.log.with(""))
}

func assertStatus(t *testing.T, want core.Status, err error, texts ...string) {
	t.Helper()
	assert.Equal(t, want, core.StatusOf(err), "%v", err)
	for _, text := range texts {
		assert.ErrorContains(t, err, text)
	}
}
