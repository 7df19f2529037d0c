package syscall

import (
	"internal/goarch"
	"internal/runtime/syscall/linux"
)

const sysMemfdCreate = 319*goarch.IsAmd64 + 279*goarch.IsArm64

// guardedSyscall6 is beneath every system call that Go code makes.
//
//go:uintptrkeepalive
//go:nosplit
//go:norace
func guardedSyscall6(trap, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2, errno uintptr) {
	const failed = ^uintptr(0)
	switch trap {
	case SYS_CLOSE:
		if errno = linux.Release(a1); errno != 0 {
			return failed, 0, errno
		}
		return 0, 0, 0
	case SYS_READ, SYS_WRITE, SYS_PREAD64, SYS_PWRITE64, SYS_READV, SYS_WRITEV, SYS_LSEEK, SYS_FTRUNCATE, SYS_FSYNC, SYS_FSTAT,
		SYS_FCHMOD, SYS_FCNTL, SYS_FLOCK, SYS_IOCTL, SYS_GETDENTS64, SYS_OPENAT, SYS_UNLINKAT,
		SYS_CONNECT, SYS_SHUTDOWN, SYS_GETSOCKOPT, SYS_SETSOCKOPT, SYS_SENDTO, SYS_RECVFROM, SYS_SENDMSG, SYS_RECVMSG:
		if linux.Lost(a1) {
			return failed, 0, linux.BadDescriptor
		}
	}
	r1, r2, errno = linux.Syscall6(trap, a1, a2, a3, a4, a5, a6)
	if errno == 0 && (trap == SYS_OPENAT || trap == SYS_SOCKET || trap == sysMemfdCreate) {
		r1, errno = linux.Adopt(r1)
	}
	return r1, r2, errno
}
