package diagnose_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func address(host int) string { return fmt.Sprint("10.0.0.", host) }

// onHosts gives each rank a host of its own, with the address of Docker's bridge beside its own.
func onHosts(ranks ...rank) []diagnose.Input {
	inputs := job(ranks...)
	for _, in := range inputs {
		p := &in.Snapshot.Process
		p.Host, in.Snapshot.Addresses = fmt.Sprint("node", p.Rank), []string{address(p.Rank), "172.17.0.1"}
	}
	return inputs
}

func withOneName(inputs []diagnose.Input) []diagnose.Input {
	for _, in := range inputs {
		in.Snapshot.Process.Host = "localhost"
	}
	return inputs
}

func onNetwork(change func(*snapshot.Network)) fact {
	return view(func(s *snapshot.Snapshot) {
		s.Inspection = cmp.Or(s.Inspection, &snapshot.Inspection{Network: &snapshot.Network{}})
		change(s.Inspection.Network)
	})
}

func stuckTo(peer string) fact {
	return onNetwork(func(n *snapshot.Network) {
		n.Stuck = append(n.Stuck, snapshot.StuckData{Peer: peer, Port: "eth0", Bytes: 4096, Retries: 8})
	})
}

func hasPort(port snapshot.Port) fact {
	return onNetwork(func(n *snapshot.Network) { n.Ports = append(n.Ports, port) })
}

func gaveUpOn(host int, msAgo int64) fact {
	return view(func(s *snapshot.Snapshot) {
		warning := fmt.Sprintf("NET/IB: Got completion from peer %s<40000> with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0", address(host))
		s.Faults = []snapshot.Fault{{Kind: snapshot.NCCLError, Group: "a", Message: warning, AgeMs: msAgo}}
	})
}

func TestDeadLinks(t *testing.T) {
	to0, to1, to2, to3 := stuckTo(address(0)), stuckTo(address(1)), stuckTo(address(2)), stuckTo(address(3))
	down := hasPort(snapshot.Port{Name: "eth0", Down: true})
	flapped := hasPort(snapshot.Port{Name: "mlx5_0:1", Errors: map[string]uint64{"link_downed": 1, "symbol_error": 40}})
	silent, ahead := liveness(diagnose.Silent, 70_000), finished("a", sum)
	muted := view(func(s *snapshot.Snapshot) { s.Mute("it has not answered yet") })
	for name, c := range map[string]struct {
		job      []diagnose.Input
		kind     diagnose.Kind
		links    string
		excluded []string
	}{
		"one host is at every path": {job: onHosts(rank{inA}, rank{inA, to2}, rank{inA, to3}, rank{inA}), links: "[{node1 node2} {node2 node3}]", excluded: []string{"node2"}},
		"the last of the ring is left behind": {job: onHosts(rank{ahead, inA}, rank{ahead, inA, to2}, rank{ahead, inA, to3}, rank{inA}),
			links: "[{node1 node2} {node2 node3}]", excluded: []string{"node2"}},
		"inside a replay":           {job: onHosts(rank{replaying, to1}, rank{replaying, to2}, rank{replaying}), links: "[{node0 node1} {node1 node2}]", excluded: []string{"node1"}},
		"one path":                  {job: onHosts(rank{inA}, rank{inA, to2}, rank{inA}), links: "[{node1 node2}]"},
		"one path, in both ways":    {job: onHosts(rank{inA}, rank{inA, to2}, rank{inA, to1}), links: "[{node1 node2} {node2 node1}]"},
		"no host is at every path":  {job: onHosts(rank{inA, to1}, rank{inA, to2}, rank{inA, to3}, rank{inA, to0}), links: "[{node0 node1} {node1 node2} {node2 node3} {node3 node0}]"},
		"a port is down":            {job: onHosts(rank{inA, to1}, rank{inA, down}), links: "[{node0 node1}]", excluded: []string{"node1"}},
		"alone, with its port down": {job: onHosts(rank{unseen}, rank{inA, down, to0}), excluded: []string{"node1"}},
		"the store is lost too":     {job: onHosts(rank{inA}, rank{inA, to2}, rank{silent}, rank{inA, to2}), links: "[{node1 node2} {node3 node2}]", excluded: []string{"node2"}},
		"the store is lost, and a bystander is idle": {job: onHosts(rank{ahead}, rank{inA, to2}, rank{silent}, rank{inA, to2}),
			links: "[{node1 node2} {node3 node2}]", excluded: []string{"node2"}},
		"the store is lost, and no round waited": {job: onHosts(rank{inA, to1}, rank{silent, muted}, rank{inA, to1}), links: "[{node0 node1} {node2 node1}]", excluded: []string{"node1"}},
		"the store is on the host that is cut off": {job: onHosts(rank{inA, to1, to3}, rank{silent}, rank{silent}, rank{silent}),
			links: "[{node0 node1} {node0 node3}]", excluded: []string{"node0"}},
		"one path, to a silent host": {job: onHosts(rank{inA, to1}, rank{silent}), links: "[{node0 node1}]"},
		"hosts with one name": {job: withOneName(onHosts(rank{inA, to1}, rank{inA, to2}, rank{inA})),
			links: "[{10.0.0.0 10.0.0.1} {10.0.0.1 10.0.0.2}]", excluded: []string{"10.0.0.1"}},
		"addresses of no one member": {job: onHosts(rank{inA, stuckTo("192.0.2.1")}, rank{inA, stuckTo("172.17.0.1")})},
		"alone, with its carrier up": {job: onHosts(rank{unseen}, rank{inA, to0}), kind: diagnose.Unknown},
		"only counters have moved":   {job: onHosts(rank{inA}, rank{inA, flapped})},
		"a rank is absent anyway":    {job: onHosts(rank{inA, to1}, rank{down}, rank{inA, to1}), kind: diagnose.Absent},

		"adapters give up": {job: onHosts(rank{gaveUpOn(1, 900)}, rank{gaveUpOn(2, 200), flapped}, rank{}), links: "[{node0 node1} {node1 node2}]", excluded: []string{"node1"}},
		"adapters give up on a rank that died": {job: onHosts(rank{inA, gaveUpOn(1, 0)}, rank{liveness(diagnose.Silent, 30_000)}, rank{inA, gaveUpOn(1, 0)}),
			kind: diagnose.SilentRank},
		"an adapter gives up on one that gave up": {job: onHosts(rank{inA, gaveUpOn(1, 0)}, rank{inA, gaveUpOn(2, 30_000)}, rank{inA}), links: "[{node1 node2}]"},
	} {
		t.Run(name, func(t *testing.T) {
			v := verdictOn(c.job)
			assert.Equal(t, cmp.Or(c.kind, diagnose.Transport), v.Kind)
			assert.Equal(t, cmp.Or(c.links, "[]"), fmt.Sprint(v.Links))
			assert.Equal(t, c.excluded, v.Remedy.Hosts)
			assert.Equal(t, c.excluded != nil, v.Remedy.Action == diagnose.Exclude)
			for _, suspect := range v.Suspects {
				assert.True(t, c.excluded == nil || slices.Contains(c.excluded, suspect.Host), suspect.Why)
			}
			assertGolden(t, "link "+name, v)
		})
	}
}
