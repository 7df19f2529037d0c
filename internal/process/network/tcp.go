package network

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// The states of a Connection that matter here, by the kernel's numbers.
const (
	Established = 1
	Listening   = 10
)

const (
	// leastRetransmits in a row take over a second, which a lost packet or two do not.
	leastRetransmits = 3
	// leastProbes is higher, since a host does not answer probes of a closed window that come in quick succession.
	leastProbes = 4
)

// Connection is a TCP socket.
type Connection struct {
	Local, Remote netip.AddrPort
	State         int

	queued              uint64
	retransmits, probes int
	inode               string
}

// isStuck is false for a reader that is stopped or slow: its kernel goes on answering, which clears both counts.
func (c Connection) isStuck() bool {
	return c.queued > 0 && (c.retransmits >= leastRetransmits || c.probes >= leastProbes)
}

func (c Connection) retries() int { return max(c.retransmits, c.probes) }

// Connections are those that the process holds.
func Connections(pid int) []Connection {
	held, folder := map[string]bool{}, fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, _ := os.ReadDir(folder)
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(folder + descriptor.Name())
		held[target] = true
	}
	return slices.DeleteFunc(ConnectionsAround(pid), func(c Connection) bool { return !held["socket:["+c.inode+"]"] })
}

// ConnectionsAround are all those of the process's network namespace. Anyone may read them.
func ConnectionsAround(pid int) (all []Connection) {
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		all = append(all, parseTable(string(text))...)
	}
	return all
}

// parseTable is needed since package procfs leaves out the retransmits.
func parseTable(text string) (connections []Connection) {
	for line := range strings.Lines(text) {
		var c Connection
		var local, remote, skipped string
		var unread uint64
		if _, err := fmt.Sscanf(line, "%s %s %s %x %x:%x %s %x %s %d %s",
			&skipped, &local, &remote, &c.State, &c.queued, &unread, &skipped, &c.retransmits, &skipped, &c.probes, &c.inode); err == nil {
			c.Local, c.Remote = parseEnd(local), parseEnd(remote)
			connections = append(connections, c)
		}
	}
	return connections
}

// parseEnd takes an address that is printed as 32-bit words of the machine's byte order.
func parseEnd(text string) netip.AddrPort {
	digits, portDigits, _ := strings.Cut(text, ":")
	var raw []byte
	for ; len(digits) >= 8; digits = digits[8:] {
		word, _ := strconv.ParseUint(digits[:8], 16, 32)
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portDigits, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
