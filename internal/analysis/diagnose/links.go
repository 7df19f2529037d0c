package diagnose

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Adapters that lose one link give up within echoMs of each other. A later error may only echo a rank that gave up and closed its connections.
const echoMs = 5000

// Link is a path on which data is stuck, in a Verdict.
type Link struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Host is a machine, or a container with a network of its own.
type Host struct {
	// Name is its address where several have the same name.
	Name      string
	Processes []*Process
	// Ports are those that are down, or whose error counters have moved.
	Ports []snapshot.Port
}

// Path is data that one host of the job cannot get to another. Without Retries, it is NCCL's word about an RDMA adapter.
type Path struct {
	From, To *Host
	snapshot.StuckData
}

// Network is what the job's hosts say of their links.
type Network struct {
	Hosts []*Host
	// Paths has at most one for each direction between two hosts.
	Paths []Path
	// Astray are those to an address that no reporting host has. They have no To.
	Astray []Path

	hostOf map[*Process]*Host
	// troubled are the hosts at an end of a path, or with a port down; unreached are at the far end of one.
	troubled, unreached map[*Host]bool
	// crosses remembers which groups have a dead link.
	crosses map[*Group]bool
}

// IsDown reports whether one of the host's own ports is.
func (h *Host) IsDown() bool {
	return slices.ContainsFunc(h.Ports, func(port snapshot.Port) bool { return port.Down })
}

// findLinks follows findFailures.
func (j *job) findLinks() *Network {
	n := &Network{hostOf: map[*Process]*Host{}, troubled: map[*Host]bool{}, unreached: map[*Host]bool{}, crosses: map[*Group]bool{}}
	if !slices.ContainsFunc(j.processes, func(p *Process) bool { return p.Inspected().Network != nil || p.NCCLError() != nil }) {
		return n
	}
	byAddress, known := n.findHosts(j.processes), map[[2]*Host]bool{}
	add := func(from *Host, stuck snapshot.StuckData) {
		if to := byAddress[stuck.Peer]; to != nil && to != from && !known[[2]*Host{from, to}] {
			known[[2]*Host{from, to}], n.troubled[from], n.troubled[to], n.unreached[to] = true, true, true, true
			n.Paths = append(n.Paths, Path{from, to, stuck})
		}
	}
	firstError := int64(math.MaxInt64)
	for _, p := range j.processes {
		if fault := p.NCCLError(); fault != nil {
			firstError = min(firstError, p.TakenAt-fault.AgeMs)
		}
	}
	for _, p := range j.processes {
		h, seen := n.hostOf[p], cmp.Or(p.Inspected().Network, &snapshot.Network{})
		for _, stuck := range seen.Stuck {
			if add(h, stuck); byAddress[stuck.Peer] == nil {
				n.Astray = append(n.Astray, Path{From: h, StuckData: stuck})
			}
		}
		for _, port := range seen.Ports {
			if at := slices.IndexFunc(h.Ports, func(listed snapshot.Port) bool { return listed.Name == port.Name }); at >= 0 {
				h.Ports[at].Down = h.Ports[at].Down || port.Down
			} else {
				h.Ports = append(h.Ports, port)
			}
			n.troubled[h] = n.troubled[h] || port.Down
		}
		if fault := p.NCCLError(); fault != nil {
			peer, adapter := fault.UnansweredPeer()
			if at, to := p.TakenAt-fault.AgeMs, byAddress[peer]; to != nil && at <= firstError+echoMs && to.ranAt(at) {
				add(h, snapshot.StuckData{Peer: peer, Port: adapter})
			}
		}
	}
	return n
}

// ranAt reports whether all of the host's processes still ran at a time. An adapter does not answer for one that has died either.
func (h *Host) ranAt(ms int64) bool {
	return !slices.ContainsFunc(h.Processes, func(p *Process) bool {
		return p.TakenAt+momentMs < ms || slices.ContainsFunc(p.Ranks, func(r *Rank) bool { return r.Failure != "" })
	})
}

// findHosts returns them by address. One that several have, as that of Docker's bridge, stands for none.
func (n *Network) findHosts(processes []*Process) map[string]*Host {
	byIdentity, byAddress, sharing := map[[2]string]*Host{}, map[string]*Host{}, map[string]int{}
	for _, p := range processes {
		identity := [2]string{p.Process.Host}
		if len(p.Addresses) > 0 {
			identity[1] = p.Addresses[0]
		}
		h := byIdentity[identity]
		if h == nil {
			h = &Host{Name: p.Process.Host}
			byIdentity[identity], n.Hosts = h, append(n.Hosts, h)
			sharing[h.Name] += min(1, len(p.Addresses))
		}
		n.hostOf[p], h.Processes = h, append(h.Processes, p)
		for _, address := range p.Addresses {
			if other, taken := byAddress[address]; taken && other != h {
				byAddress[address] = nil
			} else {
				byAddress[address] = h
			}
		}
	}
	for identity, h := range byIdentity {
		if sharing[h.Name] > 1 {
			h.Name = cmp.Or(identity[1], h.Name)
		}
	}
	return byAddress
}

// Excluded are the hosts whose own port is down, and the one that all stuck paths have in common. The two
// directions between two hosts are one path: they do not say which end is at fault.
func (n *Network) Excluded() []*Host {
	return slices.DeleteFunc(slices.Clone(n.Hosts), func(h *Host) bool { return !h.IsDown() && !n.IsAtEveryPath(h) })
}

// IsAtEveryPath reports whether the host is at one end of all stuck paths, and no other is.
func (n *Network) IsAtEveryPath(h *Host) bool {
	isAtAll := func(h *Host) bool {
		return !slices.ContainsFunc(n.Paths, func(p Path) bool { return p.From != h && p.To != h })
	}
	return len(n.Paths) > 0 && isAtAll(h) && isAtAll(n.Paths[0].From) != isAtAll(n.Paths[0].To)
}

// cutsOff reports whether the rank has fallen silent on a host that no longer answers its peers.
func (n *Network) cutsOff(r *Rank) bool {
	return r.Process.Liveness == Silent && n.unreached[n.hostOf[r.Process]]
}

// divides reports whether a stuck path runs between members of the group, or a member's port is down.
func (n *Network) divides(g *Group) bool {
	divided, known := n.crosses[g]
	if !known && len(n.troubled) > 0 {
		hosts := map[*Host]bool{}
		for _, s := range g.Present {
			h := n.hostOf[s.Owner.Process]
			hosts[h], divided = true, divided || h.IsDown()
		}
		divided = divided && len(hosts)+g.Unseen > 1 || slices.ContainsFunc(n.Paths, func(p Path) bool { return hosts[p.From] && hosts[p.To] })
		n.crosses[g] = divided
	}
	return divided
}

// crossesADeadLink is for an operation that no member is known to be missing from.
func crossesADeadLink(f *Finding) bool {
	return len(f.Operation.Absences) == 0 && f.graph.network.divides(f.Operation.Member.In)
}

func isCutOff(f *Finding) bool { return f.graph.network.cutsOff(f.Rank) }

// waitsBesideADeadLink is for a rank that has given up, or is in a call whose members are not known.
func waitsBesideADeadLink(f *Finding) bool {
	n, p := f.graph.network, f.Rank.Process
	return (p.NCCLError() != nil || len(p.HostCalls) > 0 && f.Absence == nil) && n.troubled[n.hostOf[p]]
}

// IsDeadLink reports whether the network's evidence explains the finding.
func (f *Finding) IsDeadLink() bool {
	return f.Kind == Transport && (f.Reason == DeadLink || f.Reason == CutOff)
}

// HasDeadLink reports whether the verdict is about one.
func (d *Diagnosis) HasDeadLink() bool {
	return d.Verdict.Kind == Transport && slices.ContainsFunc(d.Findings, (*Finding).IsDeadLink)
}

// keepSuspectsOfTheLink drops the rest. To a host that has been cut off itself, all others are silent.
func (d *Diagnosis) keepSuspectsOfTheLink() {
	if !d.HasDeadLink() {
		return
	}
	excluded := d.Network.Excluded()
	d.Missing, d.Suspects = nil, slices.DeleteFunc(d.Suspects, func(b Blame) bool {
		return b.Finding.Reason != CutOff || len(excluded) > 0 && !slices.Contains(excluded, d.Network.hostOf[b.Rank.Process])
	})
}
