package look

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/collwatch/collwatch/internal/evidence/inspected"
	"github.com/collwatch/collwatch/internal/evidence/ras"
	"github.com/collwatch/collwatch/internal/process/network"
)

const (
	rasPort = 28028
	// rasRequest gets JSON from NCCL 2.28.7 on. An older one refuses that line, and answers the next in text.
	rasRequest = "timeout 2\nset format json\nverbose status\n"
	// rasLimit is that timeout, and the five seconds that RAS may take beyond it.
	rasLimit = 7200 * time.Millisecond
	// The kernel gives each connection to any of the processes that listen, whichever job they are of.
	// Where that shows only in the answer, each try costs the other job a report.
	rasTries, blindTries = 24, 4
	acceptWithin         = 150 * time.Millisecond
)

var errOtherJob = errors.New("its port was not answered by a rank of this job")

// askRAS asks twice, a span apart. It returns nils for a job that has none.
func (j Job) askRAS() (*inspected.RAS, error) {
	listener, address := j.findRAS()
	if listener == nil {
		return nil, nil
	}
	began := time.Now()
	first, err := j.ask(listener, address)
	if err != nil {
		return nil, err
	}
	time.Sleep(span - time.Since(began))
	second, err := j.ask(listener, address)
	if err != nil {
		return inspected.NewRAS(first)
	}
	return inspected.NewRAS(first, second)
}

// findRAS takes an address only from a socket on which a rank listens; or, where its descriptors
// may not be read, from one in its network namespace.
func (j Job) findRAS() (*process, netip.AddrPort) {
	for _, p := range j.ranks {
		port := rasPort
		if _, chosen, err := net.SplitHostPort(p.getenv("NCCL_RAS_ADDR")); err == nil {
			port, _ = strconv.Atoi(chosen)
		}
		sockets := p.connections
		if !p.readable {
			sockets = network.ConnectionsAround(p.pid)
		}
		for _, c := range sockets {
			if c.State == network.Listening && int(c.Local.Port()) == port && !p.stopped {
				return p, c.Local
			}
		}
	}
	return nil, netip.AddrPort{}
}

func (j Job) ask(listener *process, address netip.AddrPort) (answer []byte, err error) {
	deadline, tries := time.Now().Add(rasLimit), rasTries
	if !listener.readable {
		tries = blindTries
	}
	for range tries {
		var conn net.Conn
		if entering := network.Beside(listener.pid, func() { conn, err = net.DialTimeout("tcp", address.String(), time.Until(deadline)) }); entering != nil || err != nil {
			return nil, errors.Join(entering, err)
		}
		if listener.readable && !j.hasAccepted(conn) {
			_ = conn.Close()
			continue
		}
		if answer, err = exchange(conn, deadline); err != nil || listener.readable || j.isNamedIn(answer) {
			return answer, err
		}
	}
	return nil, errOtherJob
}

func exchange(conn net.Conn, deadline time.Time) ([]byte, error) {
	defer conn.Close()
	_ = conn.SetDeadline(deadline)
	if _, err := io.WriteString(conn, rasRequest); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, inspected.MaxSize))
}

// hasAccepted reports whether a rank holds the other end, which proves whose the answer will be.
func (j Job) hasAccepted(conn net.Conn) bool {
	own := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	holds := func(p *process) bool {
		return slices.ContainsFunc(network.Connections(p.pid), func(c network.Connection) bool { return c.Remote == own })
	}
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		late := time.Since(began) > acceptWithin
		if accepted := slices.ContainsFunc(j.ranks, holds); accepted || late {
			return accepted
		}
	}
}

func (j Job) isNamedIn(answer []byte) bool {
	report, err := ras.Parse(answer)
	return err == nil && slices.ContainsFunc(j.ranks, func(p *process) bool {
		hosts := append(network.AddressesOf(p.pid), "127.0.0.1")
		return slices.ContainsFunc(report.Processes(), func(named ras.Process) bool { return named.PID == p.ownPID && slices.Contains(hosts, named.Host) })
	})
}
