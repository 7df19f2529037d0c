package network

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Beside runs task in the network namespace of a process. Only root may enter another than its own.
func Beside(pid int, task func()) error {
	path := fmt.Sprintf("/proc/%d/ns/net", pid)
	own, _ := os.Readlink("/proc/thread-self/ns/net")
	if theirs, err := os.Readlink(path); err != nil || theirs == own {
		task()
		return nil
	}
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that no other goroutine runs there
		err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			task()
		}
		done <- err
	}()
	return <-done
}
