package inspect

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// activitySpan is the time between the two looks.
	activitySpan = 150 * time.Millisecond
	// leastTicks and leastBytes are more than a process spends in that time on timers, heartbeats and records.
	leastTicks, leastBytes = 2, 128 << 10
	// leastRunTime is more than threads need that only poll.
	leastRunTime = 3 * time.Millisecond
	// writePause is how long a writer may rest between two writes to a file.
	writePause = 10 * time.Second
)

// usage is what a process has used so far. The ticks are a rank's main thread's, and all of a child's.
type usage struct {
	ticks         uint
	read, written uint64
	state         string
}

// Activity looks twice at a process and its children.
func Activity(ctx context.Context, pid int) *snapshot.Activity {
	// A child with a watchdog of its own may be a rank that spins as it waits, so only its writes count.
	everyChild, children := descendantsExcept(pid, func(int) bool { return false }), descendants(pid)
	threads := pythonSideThreads(ctx, pid)
	own, joined, ran, before := usageOf(pid, true), joins(pid), runTime(pid, threads), map[int]usage{}
	for _, child := range everyChild {
		before[child] = usageOf(child, false)
	}
	time.Sleep(activitySpan)

	found := &snapshot.Activity{Own: doing(own, usageOf(pid, true)), Children: len(children), ThreadWorks: runTime(pid, threads) >= ran+leastRunTime}
	found.Joins = joined && joins(pid) && found.Own != snapshot.Computing
	for _, child := range everyChild {
		if does := doing(before[child], usageOf(child, false)); does == snapshot.Writing || does != "" && slices.Contains(children, child) {
			found.Child, found.ChildDoes = child, does
		}
	}
	// A child that the first look missed is one of a series, such as a loop of copies.
	for _, child := range descendants(pid) {
		if found.ChildDoes == "" && !slices.Contains(everyChild, child) {
			found.Child, found.ChildDoes = child, snapshot.Computing
		}
	}
	logs := identities(pid, unix.Stdout, unix.Stderr)
	for _, process := range append(everyChild, pid) {
		if file := fileInWriting(process, logs); file != "" {
			found.File = file
		}
	}
	return found
}

// runTime sums that of some threads.
func runTime(pid int, threads []int) (sum time.Duration) {
	process, _ := procfs.NewProc(pid)
	for _, tid := range threads {
		if thread, err := process.Thread(tid); err == nil {
			stat, _ := thread.Schedstat()
			sum += time.Duration(stat.RunningNanoseconds)
		}
	}
	return sum
}

func usageOf(pid int, mainThread bool) (u usage) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return u
	}
	io, _ := process.IO()
	if mainThread {
		process, _ = process.Thread(pid)
	}
	stat, _ := process.Stat()
	return usage{stat.UTime + stat.STime, io.RChar, io.WChar, stat.State}
}

// doing takes a process that is twice found ready to run for one that a busy host has kept from it.
func doing(before, after usage) snapshot.Doing {
	switch {
	case after.written >= before.written+leastBytes:
		return snapshot.Writing
	case after.read >= before.read+leastBytes, before.state == "D" && after.state == "D":
		return snapshot.Reading
	case after.ticks >= before.ticks+leastTicks, before.state == "R" && after.state == "R":
		return snapshot.Computing
	}
	return ""
}

func joins(pid int) bool {
	call := blockedIn(pid, pid)
	return len(call) > 0 && call[0] == unix.SYS_FUTEX
}

func descriptorPath(pid, descriptor int) string {
	return fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor)
}

func identities(pid int, descriptors ...int) (files []os.FileInfo) {
	for _, descriptor := range descriptors {
		if file, err := os.Stat(descriptorPath(pid, descriptor)); err == nil {
			files = append(files, file)
		}
	}
	return files
}

// messageQueue matches Python's unnamed shared memory, and SGLang's.
var messageQueue = regexp.MustCompile(`^/dev/shm/(psm|sgl_shm)_`)

// fileInWriting passes over the job's logs and queues, and collwatch's own files.
func fileInWriting(pid int, logs []os.FileInfo) string {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	for _, entry := range entries {
		descriptor, _ := strconv.Atoi(entry.Name())
		link := descriptorPath(pid, descriptor)
		if opened, err := os.Lstat(link); err != nil || opened.Mode()&unix.S_IWUSR == 0 {
			continue
		}
		file, err := os.Stat(link)
		if err != nil || !file.Mode().IsRegular() || file.Sys().(*syscall.Stat_t).Nlink == 0 || time.Since(file.ModTime()) > writePause ||
			slices.ContainsFunc(logs, func(log os.FileInfo) bool { return os.SameFile(log, file) }) {
			continue
		}
		if path, err := os.Readlink(link); err == nil && !strings.HasSuffix(path, flightrecorder.Extension) && !messageQueue.MatchString(path) {
			return path
		}
	}
	return ""
}
