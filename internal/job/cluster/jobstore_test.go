package cluster

import (
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

// underTorchrun starts a rank on each of several hosts, with no setting. homes has each one's HOME.
func underTorchrun(t *testing.T, address string, homes ...string) (ranks []*rank) {
	t.Chdir("/proc") // no host can write there
	host, port, _ := net.SplitHostPort(address)
	job := newJob(t, "")
	for number, home := range homes {
		job.env = []string{"TORCHELASTIC_USE_AGENT_STORE", "True", "MASTER_ADDR", host, "MASTER_PORT", port, "GROUP_WORLD_SIZE", strconv.Itoa(len(homes)), "HOME", home}
		r := job.bare(number, len(homes), []place{here, elsewhere}[min(number, 1)])
		r.Register("world", number, len(homes))
		r.Poke()
		ranks = append(ranks, r)
	}
	return ranks
}

func requireSettledIn(t *testing.T, where string, ranks ...*rank) {
	t.Helper()
	for _, r := range ranks {
		eventually(t, "the rank is in "+where, func() bool {
			stores := r.jobStore.stores.Load()
			if stores == nil {
				return false
			}
			place := stores.Current()
			ids, _ := jobIn(place).processes(t.Context())
			return strings.HasPrefix(place.String(), where) && !place.Unproven && len(ids) == len(ranks)
		})
	}
}

func TestTheJobsStoreIsUsedUnlessAFolderShowsEveryHost(t *testing.T) {
	server, shared := storetest.StartTCPStore(t), t.TempDir()
	ranks := underTorchrun(t, server.Address, shared, shared, t.TempDir())
	requireSettledIn(t, server.URL(), ranks...)
	stall(ranks[:2]...)
	requireVerdict(t, "absent: rank 2", ranks...)
	ranks[0].End(timeout, ample)
	requireFailure(t, "has failed", ranks[2])
}

func TestASharedFolderKeepsRanksAwayFromTheJobsStore(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	shared := t.TempDir()
	ranks := underTorchrun(t, listener.Addr().String(), shared, shared)
	requireSettledIn(t, shared, ranks...)
	for _, r := range ranks {
		r.Leave(new(0), ample)
	}

	own, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer own.Close()
	first, err := listener.Accept()
	require.NoError(t, err)
	defer first.Close()
	assert.Equal(t, own.LocalAddr().String(), first.RemoteAddr().String(), "no rank has connected")
}

func TestEachHostDiagnosesAndSuspectsTheHostOfALostStore(t *testing.T) {
	server := storetest.StartTCPStore(t)
	ranks := underTorchrun(t, server.Address, t.TempDir(), t.TempDir())
	requireSettledIn(t, server.URL(), ranks...)
	server.Stop()
	stall(ranks...)
	requireVerdict(t, "unknown: ", ranks...)
	assert.NotContains(t, ranks[0].Heard().Verdicts[0], "job's store")
	assert.Contains(t, ranks[1].Heard().Verdicts[0], "suspect:  host "+ranks[0].process.Host+" has the job's store, which no longer answers")
	assert.Empty(t, append(ranks[0].Heard().Notes, ranks[1].Heard().Notes...))
	requireSpared(t, ranks...)
}

func TestTheStoresHostSuspectsItselfWhenItHearsNoOther(t *testing.T) {
	server := storetest.StartTCPStore(t)
	ranks := underTorchrun(t, server.Address, t.TempDir(), t.TempDir(), t.TempDir())
	requireSettledIn(t, server.URL(), ranks...)
	ranks[1].vanish()
	ranks[2].vanish()
	stall(ranks[0])
	eventually(t, "the suspect", func() bool {
		return strings.Contains(strings.Join(ranks[0].Heard().Verdicts, "\n"), "suspect:  host "+ranks[0].process.Host+" has the job's store, and hears from no other host")
	})
}

func TestOnlyAStoreThatTheJobIsKnownToUseIsFound(t *testing.T) {
	const master = "MASTER_ADDR=node0 MASTER_PORT=29500 RANK=1 WORLD_SIZE=16 "
	const torchrun = master + "TORCHELASTIC_USE_AGENT_STORE=True GROUP_WORLD_SIZE=2 "
	var files syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	defer offered.Store(nil)
	for name, c := range map[string]struct{ env, offer, want string }{
		"torchrun":                        {torchrun, "", "node0:29500"},
		"torchrun, by an IPv6 address":    {torchrun + "MASTER_ADDR=fd00::1", "", "[fd00::1]:29500"},
		"torchrun on the store's host":    {torchrun + "MASTER_ADDR=localhost", "", "localhost:29500"},
		"torchrun and a store of its own": {torchrun, "node1:7", "node0:29500"},
		"torchrun on one host":            {torchrun + "GROUP_WORLD_SIZE=1", "node0:29500", ""},
		"torchrun with TLS":               {torchrun + "TORCH_TCPSTORE_TLS_PSK_FILE=/key", "node0:29500", ""},
		"too few descriptors":             {torchrun + "WORLD_SIZE=" + strconv.FormatUint(files.Cur/4, 10), "", ""},
		"only a master's address":         {master, "", ""},
		"met by hand":                     {master, "node0:29500", "node0:29500"},
		"met on loopback":                 {"", "127.0.0.1:41000", ""},
		"all ranks are local":             {master + "LOCAL_WORLD_SIZE=16", "node0:29500", ""},
	} {
		if offered.Store(nil); c.offer != "" {
			OfferTCPStore(c.offer)
		}
		place, err := launcher.Find(storetest.Env(strings.FieldsFunc(c.env, func(r rune) bool { return r == ' ' || r == '=' })...), "")
		require.NoError(t, err)
		assert.Equal(t, store.TorchScheme+c.want, store.OpenTorch(newJobServer(place).locate, "").String(), name)
	}
}

func TestRanksStartedByHandAreToldToNameTheirJob(t *testing.T) {
	t.Parallel()
	job := newJob(t, "")
	job.configure = func(c *Config) { c.Job = "" }
	r := job.bare(0, 2, here)
	r.Register("world", 0, 2)
	r.Issue(snapshot.AllReduce, 0)
	r.Finish()
	r.Poke()
	eventually(t, "a note", func() bool { return len(r.Heard().Notes) > 0 })
	assert.Contains(t, r.Heard().Notes[0], "give every rank the same COLLWATCH_JOB")
}
