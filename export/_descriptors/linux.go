// The build adds these files to Go's own packages, in the library alone: see cmake/QuietRuntime.cmake.
//
// A host may close every descriptor, and then open files under the same numbers. So the library's are moved
// out of its way, and tagged, and the tag is checked before each use.

package linux

import "internal/goarch"

const (
	sysFcntl = 72*goarch.IsAmd64 + 25*goarch.IsArm64

	setSignal, getSignal, duplicate = 10, 11, 1030 // F_SETSIG, F_GETSIG, F_DUPFD_CLOEXEC
	tooManyFiles                    = 24
	// BadDescriptor is EBADF.
	BadDescriptor = 9

	// tag is kept with the open file, as the signal that O_ASYNC would send. It is one of the C library's own.
	tag = 33
	// firstNumber is above those that most programs get, and below the usual limit.
	firstNumber = 512
)

// held marks the numbers that some Go code takes for its own, whether or not they still are.
var held [1 << 20]bool

//go:nosplit
func fcntl(fd, command, argument uintptr) (result, errno uintptr) {
	result, _, errno = Syscall6(sysFcntl, fd, command, argument, 0, 0, 0)
	return result, errno
}

//go:nosplit
func isHeld(fd uintptr) bool { return fd < uintptr(len(held)) && held[fd] }

//go:nosplit
func isTagged(fd uintptr) bool {
	signal, errno := fcntl(fd, getSignal, 0)
	return errno == 0 && signal == tag
}

//go:nosplit
func closeTagged(fd uintptr) {
	if isTagged(fd) {
		Syscall6(SYS_CLOSE, fd, 0, 0, 0, 0, 0)
	}
}

// Adopt takes a descriptor that has just been opened, and returns the number to use.
//
//go:nosplit
func Adopt(fd uintptr) (number, errno uintptr) {
	if _, errno := fcntl(fd, setSignal, tag); errno == BadDescriptor {
		return ^uintptr(0), errno
	} else if errno != 0 {
		return fd, 0
	}
	for least := uintptr(firstNumber); fd < firstNumber || isHeld(fd); least++ {
		if isHeld(least) {
			continue
		}
		moved, errno := fcntl(fd, duplicate, least)
		if errno != 0 {
			break // the limit is low
		}
		closeTagged(fd)
		fd = moved
	}
	if isHeld(fd) {
		closeTagged(fd)
		return ^uintptr(0), tooManyFiles
	}
	if fd < uintptr(len(held)) {
		held[fd] = true
	}
	return fd, 0
}

// Lost reports whether the host has closed a descriptor of the library's.
//
//go:nosplit
func Lost(fd uintptr) bool { return isHeld(fd) && !isTagged(fd) }

// Release closes a descriptor, unless it is lost.
//
//go:nosplit
func Release(fd uintptr) (errno uintptr) {
	lost := Lost(fd)
	if isHeld(fd) {
		held[fd] = false
	}
	if lost {
		return BadDescriptor
	}
	_, _, errno = Syscall6(SYS_CLOSE, fd, 0, 0, 0, 0, 0)
	return errno
}
