package run

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"github.com/collwatch/collwatch/core"
)

// Ending is how the command ended.
type Ending struct {
	status syscall.WaitStatus
	// interrupted says that the user has pressed Ctrl-C, and so has ended it.
	interrupted bool
}

var endedByWatchdog = Ending{status: core.ExitCode << 8}

// Repeat ends this process by the command's signal, if that is how the command died.
// Otherwise it returns the code to exit with.
func (e Ending) Repeat() int {
	if !e.status.Signaled() {
		return e.status.ExitStatus()
	}
	raiseDefault(e.status.Signal())
	return 128 + int(e.status.Signal()) // a container's first process is immune
}

// supervisor stands in for the command, which shares its process group and terminal.
type supervisor struct {
	pid     int
	witness *witness
	// A job-control stop is repeated once it has been asked for and the command has obeyed.
	stopAsked syscall.Signal
	stopped   bool
	// interrupted is as in Ending.
	interrupted bool
}

func supervise(argv, env []string) (Ending, error) {
	reserveThreads()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, 256)
	signal.Notify(signals, forwardedSignals()...)

	pid, err := startCommand(argv, env)
	if err != nil {
		return Ending{}, err
	}
	s := supervisor{pid: pid, witness: startWitness(argv)}
	defer s.witness.dismiss()

	changes := make(chan syscall.WaitStatus)
	go reap(pid, changes)
	for {
		select {
		case received := <-signals:
			s.pass(received.(syscall.Signal))
		case status := <-changes:
			if status.Exited() || status.Signaled() {
				return Ending{status, s.interrupted || status.Signal() == syscall.SIGINT}, nil
			}
			s.stopped = status.Stopped()
		}
		if s.stopped && s.stopAsked != 0 {
			raiseDefault(s.stopAsked)
			s.stopAsked = 0
		}
	}
}

// reserveThreads leaves the runtime with all the threads that it will need. It dies if it cannot
// get one, and the command may use up what is left of a limit that both share.
func reserveThreads() {
	const procs, threads = 2, 8
	runtime.GOMAXPROCS(procs)
	var running sync.WaitGroup
	running.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			running.Done()
			running.Wait()
		}()
	}
	running.Wait()
}

// forwardedSignals leaves out what cannot be caught, and what the C and Go runtimes raise.
func forwardedSignals() []os.Signal {
	const lastSignal = 64
	var all []os.Signal
	for number := syscall.Signal(1); number <= lastSignal; number++ {
		switch number {
		case syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGCHLD, syscall.SIGURG, syscall.SIGPROF, 32, 33:
		default:
			all = append(all, number)
		}
	}
	return all
}

// pass sends the command a signal, unless the sender has done so too.
func (s *supervisor) pass(received syscall.Signal) {
	switch received {
	case syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU:
		s.stopAsked = received
	case syscall.SIGINT:
		s.interrupted = true
	case syscall.SIGCONT:
		s.stopAsked = 0
		s.witness.resume()
		_ = syscall.Kill(s.pid, received) // one too many is safer than a job left stopped
		return
	}
	group, _ := syscall.Getpgid(s.pid)
	if !s.witness.saw(received) || group != syscall.Getpgrp() {
		_ = syscall.Kill(s.pid, received)
	}
}

// reap waits for any child, since a container's first process inherits every orphan.
func reap(pid int, changes chan<- syscall.WaitStatus) {
	for {
		var status syscall.WaitStatus
		changed, _ := syscall.Wait4(-1, &status, syscall.WUNTRACED|syscall.WCONTINUED, nil)
		if changed != pid {
			continue
		}
		changes <- status
		if status.Exited() || status.Signaled() {
			return
		}
	}
}
