package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	warnAfter    = 60 * time.Second
	timeoutAfter = 540 * time.Second
)

var allReduce = Op{Kind: AllReduce, Count: 8}

// rig is a registry with a pretend GPU, on which tests pass marks by hand.
type rig struct {
	*Registry
	device  *Device
	passed  map[Mark]bool
	lastID  WorkID
	look    Look
	queries int
}

type launched struct {
	id         WorkID
	begin, end Mark
}

func newRig() *rig {
	registry := NewRegistry(Policy{Warn: warnAfter, Timeout: timeoutAfter})
	return &rig{Registry: registry, device: registry.AddDevice(0), passed: map[Mark]bool{}}
}

func (r *rig) group(name string, timeout time.Duration) *Group {
	r.lastID++
	return r.Register(GroupID(r.lastID), GroupSpec{
		Key: name, Name: name, Size: 2, Members: snapshot.PackRanks([]int{4, 5}), Timeout: timeout,
	})
}

func (r *rig) on(stream uintptr) Launch { return Launch{Device: r.device, Stream: stream} }

func (r *rig) begin(group *Group, stream uintptr, ops ...Op) launched {
	r.lastID++
	w := launched{r.lastID, Mark(2 * r.lastID), Mark(2*r.lastID + 1)}
	r.Begin(w.id, group.ID, r.on(stream), w.begin)
	for _, op := range ops {
		r.AddOp(w.id, op)
	}
	return w
}

func (r *rig) submit(group *Group, stream uintptr, ops ...Op) launched {
	w := r.begin(group, stream, ops...)
	r.End(w.id, r.on(stream), w.end)
	return w
}

func (r *rig) start(w launched)    { r.passed[w.begin] = true }
func (r *rig) complete(w launched) { r.passed[w.begin], r.passed[w.end] = true, true }

func (r *rig) poll() {
	r.StartLook(&r.look, r.device, nil, r.Ticket())
	for mark, more := r.Next(&r.look); more; mark, more = r.Next(&r.look) {
		r.queries++
		r.Answer(&r.look, r.passed[mark])
	}
}

// pass lets d go by, looks, and returns the kinds of finding.
func (r *rig) pass(d time.Duration) (kinds []FindingKind) {
	for _, finding := range r.findingsAfter(d) {
		kinds = append(kinds, finding.Kind)
	}
	return kinds
}

func (r *rig) findingsAfter(d time.Duration) []Finding {
	r.Advance(r.Now() + d)
	r.poll()
	return r.Judge()
}

func (r *rig) view(group *Group) snapshot.Group { return r.groupView(group) }

// recordLaunches gives a new graph a track of single all_reduces.
func (r *rig) recordLaunches(group *Group, launches int, exact bool) (*Graph, *Track) {
	graph := r.AddGraph("decode", r.device)
	track := r.AddTrack(graph, group)
	for range launches {
		if exact || !track.HasSteps() {
			track.AddStep()
		}
		r.lastID++
		r.Record(track, r.lastID, allReduce)
	}
	track.AddEnd()
	return graph, track
}

func BenchmarkWorkFromBeginToFinish(b *testing.B) {
	for _, c := range []struct {
		name   string
		groups int
		ops    []Op
	}{
		{"a collective", 1, []Op{allReduce}},
		{"a send and a receive", 1, []Op{{Kind: Send, Peer: 1}, {Kind: Recv}}},
		{"16384 groups", 16384, []Op{allReduce}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig()
			groups := make([]*Group, c.groups)
			for i := range groups {
				groups[i] = r.group(strconv.Itoa(i), Inherit)
			}
			b.ReportAllocs()
			for n := 1; b.Loop(); n++ {
				r.submit(groups[n%c.groups], 1, c.ops...)
				if n%max(c.groups, 1000) == 0 {
					r.finishAll()
				}
			}
		})
	}
}

func (r *rig) finishAll() {
	r.StartLook(&r.look, r.device, nil, r.Ticket())
	for _, more := r.Next(&r.look); more; _, more = r.Next(&r.look) {
		r.Answer(&r.look, true)
	}
	r.device.TakeSpentMarks()
}
