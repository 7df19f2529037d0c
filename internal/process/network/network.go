// Package network finds out from the kernel which of a process's connections are stuck, and which of
// its host's ports have failed. It sends nothing.
package network

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxAddresses and maxPeers keep snapshots small.
const maxAddresses, maxPeers = 16, 32

// Start is how a host's network stood when a process began.
type Start struct {
	// Addresses are those at which other hosts may reach it, in the order of its interfaces.
	Addresses []string
	// Interfaces are by address, since one that loses its carrier may lose its address too.
	Interfaces map[netip.Addr]string
	// RDMA has the error counters of the ports that were up. Many hosts have others, with no cable.
	RDMA map[string]Counters
}

var ownStart atomic.Pointer[Start]

// NoteStart is for a goroutine, since an adapter is slow to give its counters.
func NoteStart() {
	start, _ := readInterfaces()
	ownStart.Store(new(start))
	start.RDMA = activePorts(rdmaClass)
	ownStart.Store(&start)
}

// OwnStart is what NoteStart has found so far.
func OwnStart() Start { return *cmp.Or(ownStart.Load(), &Start{}) }

// readInterfaces also names those that have no carrier.
func readInterfaces() (now Start, down map[string]bool) {
	now.Interfaces, down = map[netip.Addr]string{}, map[string]bool{}
	interfaces, _ := net.Interfaces()
	for _, each := range interfaces {
		down[each.Name] = each.Flags&net.FlagRunning == 0
		addresses, _ := each.Addrs()
		for _, address := range addresses {
			prefix, _ := netip.ParsePrefix(address.String())
			now.Interfaces[prefix.Addr()] = each.Name
			if prefix.Addr().IsGlobalUnicast() && len(now.Addresses) < maxAddresses {
				now.Addresses = append(now.Addresses, prefix.Addr().String())
			}
		}
	}
	return now, down
}

// LookAside starts a look at a process. result waits for it until ctx is done, since an adapter that has
// failed may not answer. It is nil if nothing is known to be wrong.
func LookAside(ctx context.Context, pid int, start Start) (result func() *snapshot.Network) {
	var found atomic.Pointer[snapshot.Network]
	done := make(chan struct{})
	go func() {
		defer close(done)
		now, down := interfacesOf(pid)
		maps.Copy(now.Interfaces, start.Interfaces)
		tcp := troubleIn(Connections(pid), now.Interfaces, down)
		found.Store(tcp)
		found.Store(&snapshot.Network{Stuck: tcp.Stuck, Ports: slices.Concat(tcp.Ports, portsChangedSince(rdmaClass, start.RDMA))})
	}()
	return func() *snapshot.Network {
		select {
		case <-done:
		case <-ctx.Done():
		}
		if n := found.Load(); n != nil && len(n.Stuck)+len(n.Ports) > 0 {
			return n
		}
		return nil
	}
}

// AddressesOf is for a process that has noted no Start.
func AddressesOf(pid int) []string {
	now, _ := interfacesOf(pid)
	return now.Addresses
}

func interfacesOf(pid int) (now Start, down map[string]bool) {
	now.Interfaces = map[netip.Addr]string{}
	_ = Beside(pid, func() { now, down = readInterfaces() })
	return now, down
}

// troubleIn takes only the interfaces that lead to other hosts: an idle bridge has no carrier either.
func troubleIn(connections []Connection, interfaces map[netip.Addr]string, down map[string]bool) *snapshot.Network {
	found := &snapshot.Network{}
	for _, c := range connections {
		peer, port := c.Remote.Addr(), interfaces[c.Local.Addr()]
		if _, own := interfaces[peer]; own || c.State != Established || peer.IsLoopback() {
			continue
		}
		if down[port] && !slices.ContainsFunc(found.Ports, func(p snapshot.Port) bool { return p.Name == port }) {
			found.Ports = append(found.Ports, snapshot.Port{Name: port, Down: true})
		}
		switch at := slices.IndexFunc(found.Stuck, func(s snapshot.StuckData) bool { return s.Peer == peer.String() }); {
		case !c.isStuck():
		case at >= 0:
			found.Stuck[at].Bytes += c.queued
			found.Stuck[at].Retries = max(found.Stuck[at].Retries, c.retries())
		case len(found.Stuck) < maxPeers:
			found.Stuck = append(found.Stuck, snapshot.StuckData{Peer: peer.String(), Port: port, Bytes: c.queued, Retries: c.retries()})
		}
	}
	return found
}
