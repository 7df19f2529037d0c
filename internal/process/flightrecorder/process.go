package flightrecorder

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Linux reports start times in hundredths of a second on every architecture.
const tick = 10 * time.Millisecond

// Probe looks for a process among those that the caller can see.
func Probe(p snapshot.Process) membership.Presence {
	if p.PID <= 0 || p.PIDSpace == "" || p.PIDSpace != pidSpace() {
		return membership.Elsewhere
	}
	if errors.Is(unix.Kill(p.PID, 0), unix.ESRCH) {
		return membership.Gone
	}
	stat, err := readStat(p.PID)
	switch {
	case err != nil:
		return membership.Elsewhere
	case stat.startTicks != p.StartTicks:
		return membership.Gone
	case stat.state == "T" || stat.state == "t":
		return membership.Stopped
	// A process whose first thread has ended shows as a zombie while the others run on.
	case (stat.state == "Z" || stat.state == "X") && stat.threads <= 1:
		return membership.Gone
	}
	return membership.Alive
}

// Identify describes a process on this host in the fields that Probe needs.
func Identify(pid int) snapshot.Process {
	host, _ := os.Hostname()
	p := snapshot.Process{Host: host, PID: pid, Rank: snapshot.Unknown}
	if stat, err := readStat(pid); err == nil {
		p.PIDSpace, p.StartTicks = pidSpace(), stat.startTicks
	}
	return p
}

// Age is the least time for which a process from Identify has existed.
func Age(p snapshot.Process) time.Duration {
	if p.StartTicks == 0 {
		return 0
	}
	return max(0, uptime()-time.Duration(p.StartTicks+1)*tick)
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}

// pidSpace is empty where /proc does not show this process's own pids.
var pidSpace = sync.OnceValue(func() string {
	self, _ := os.Readlink("/proc/self")
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil || self != strconv.Itoa(os.Getpid()) {
		return ""
	}
	// Clones of one machine image share a boot id, and a time namespace shifts start ticks.
	host, _ := os.Hostname()
	pids, _ := os.Readlink("/proc/self/ns/pid")
	clock, _ := os.Readlink("/proc/self/ns/time")
	sum := sha256.Sum256(fmt.Append(boot, host, pids, clock))
	return hex.EncodeToString(sum[:8])
})

type procStat struct {
	state      string
	threads    int
	startTicks uint64
}

func readStat(pid int) (procStat, error) {
	// The first thread's file says the same as the process's, for which qemu makes up the start time.
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", pid))
	if err != nil {
		return procStat{}, err
	}
	// The command's name comes first, in parentheses, and may hold any character.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	const stateField, threadsField, startField = 0, 17, 19
	if len(fields) <= startField {
		return procStat{}, fmt.Errorf("/proc/%d/stat is too short", pid)
	}
	threads, threadsErr := strconv.Atoi(fields[threadsField])
	startTicks, startErr := strconv.ParseUint(fields[startField], 10, 64)
	return procStat{fields[stateField], threads, startTicks}, errors.Join(threadsErr, startErr)
}
