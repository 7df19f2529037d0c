package helper

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// The driver has beginLimit to take the request for a core dump, and dumpLimit to write it.
const beginLimit, dumpLimit = 4 * time.Second, 10 * time.Second

// dumpVariable matches CUDA's own, which win over what a program asks for.
var dumpVariable = regexp.MustCompile(`^CUDA_\w*COREDUMP\w*=[^0]`)

// DumpGPU names the kernels in the dump that begin starts. It never returns nil. The process cannot use its GPUs afterwards.
func (h Helper) DumpGPU(begin func(file string) error) *snapshot.GPUDump {
	dump := &snapshot.GPUDump{}
	if err := h.dump(begin, dump); err != nil {
		dump.Error = err.Error()
	}
	return dump
}

// dump goes to memory, so that it can neither fill a disk nor be left behind.
func (h Helper) dump(begin func(file string) error, dump *snapshot.GPUDump) error {
	if slices.ContainsFunc(h.Environ(), dumpVariable.MatchString) {
		return errors.New("CUDA's own variables for core dumps are set")
	}
	// It is never closed: a driver that is late would write to whichever file had taken its number.
	file, err := unix.MemfdCreate("collwatch-dump", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return err
	}
	defer discard(file)
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file)
	begun := make(chan error, 1)
	go func() { begun <- begin(path) }()
	select {
	case err = <-begun:
	case <-time.After(beginLimit):
		err = errors.New("the driver does not answer")
	}
	if err != nil {
		return err
	}
	return h.run(DumpTask, Request{Limit: dumpLimit, File: path}, dump)
}

// discard frees the file's memory for good.
func discard(file int) {
	_, _ = unix.FcntlInt(uintptr(file), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	_ = unix.Ftruncate(file, 0)
}
