package runtime

import (
	"internal/runtime/syscall/linux"
	"unsafe"
)

// The poller, in which the runtime also sleeps, has two descriptors. If they are lost it opens new ones.

const (
	noDescriptor = ^uintptr(0)
	// longestPoll is in nanoseconds. Nothing can wake a poll whose descriptors have been closed.
	longestPoll = 1e9
	// reopenPause is in microseconds. It outlasts another thread's use of the old numbers.
	reopenPause = 10e3
)

func adopt(fd int32, errno uintptr) (int32, uintptr) {
	if errno != 0 {
		return -1, errno
	}
	number, errno := linux.Adopt(uintptr(fd))
	return int32(number), errno
}

func guardedEpollCtl(poller, op, fd int32, event *linux.EpollEvent) (errno uintptr) {
	if linux.Lost(uintptr(poller)) {
		return linux.BadDescriptor
	}
	return linux.EpollCtl(poller, op, fd, event)
}

func writeGuarded(fd uintptr, data unsafe.Pointer, size int32) int32 {
	if linux.Lost(fd) {
		return -linux.BadDescriptor
	}
	return write(fd, data, size)
}

func readGuarded(fd int32, data unsafe.Pointer, size int32) {
	if !linux.Lost(uintptr(fd)) {
		read(fd, data, size)
	}
}

// pollerIsOpen comes before each poll. Only one thread at a time polls with a delay, so that one reopens.
func pollerIsOpen(delay *int64) bool {
	if !netpollinited() {
		return false
	}
	poller, wake := uintptr(epfd), netpollEventFd
	if wake != noDescriptor && !linux.Lost(poller) && !linux.Lost(wake) {
		if *delay < 0 || *delay > longestPoll {
			*delay = longestPoll
		}
		return true
	}
	if *delay != 0 {
		epfd, netpollEventFd = -1, noDescriptor
		usleep(reopenPause)
		linux.Release(poller)
		linux.Release(wake)
		netpollinit()
		netpollWakeSig.Store(0)
	}
	return false
}
