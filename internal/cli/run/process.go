package run

/*
#cgo CFLAGS: -Wall
#include <stdlib.h>
#include "process.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// StartError says that the command could not be executed.
type StartError struct {
	Name  string
	Cause error
}

func (e *StartError) Error() string {
	if errors.Is(e.Cause, syscall.ENOENT) {
		return fmt.Sprintf("%q: command not found", e.Name)
	}
	return fmt.Sprintf("%q: cannot execute: %v", e.Name, e.Cause)
}

// ExitCode is the code that a shell gives.
func (e *StartError) ExitCode() int {
	if errors.Is(e.Cause, syscall.ENOENT) {
		return 127
	}
	return 126
}

// startCommand ties the command's life to the calling OS thread.
func startCommand(argv, env []string) (pid int, err error) {
	failures, report, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer failures.Close()
	cArgv, cEnv := cStrings(argv), cStrings(env)
	defer freeStrings(cArgv)
	defer freeStrings(cEnv)

	child, err := C.cw_start_command(&cArgv[0], &cEnv[0], C.int(report.Fd()))
	report.Close()
	if child < 0 {
		return 0, &StartError{argv[0], err}
	}
	if errno, _ := io.ReadAll(failures); len(errno) > 0 {
		_, _ = syscall.Wait4(int(child), nil, 0, nil)
		return 0, &StartError{argv[0], syscall.Errno(errno[0])}
	}
	return int(child), nil
}

func cStrings(texts []string) []*C.char {
	array := make([]*C.char, len(texts)+1)
	for i, text := range texts {
		array[i] = C.CString(text)
	}
	return array
}

func freeStrings(array []*C.char) {
	for _, text := range array {
		C.free(unsafe.Pointer(text))
	}
}

// witness is an idle process beside the command. A signal that reaches it too was sent
// to the whole process group or job, so the command has had it already.
type witness struct {
	pid  int
	line *os.File
}

// witnessPatience allows for Slurm and systemd, which signal a job's processes in turn.
const witnessPatience = 50 * time.Millisecond

// startWitness returns nil if it fails, and a nil witness sees nothing.
func startWitness(argv []string) *witness {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	title := C.CString("witness of " + strings.Join(argv, " ")) // no longer than what it replaces
	defer C.free(unsafe.Pointer(title))
	pid := C.cw_start_witness(C.int(ends[1]), C.int(ends[0]), C.int(witnessPatience.Milliseconds()), title)
	_ = syscall.Close(ends[1])
	if pid < 0 {
		_ = syscall.Close(ends[0])
		return nil
	}
	return &witness{int(pid), os.NewFile(uintptr(ends[0]), "witness")}
}

func (w *witness) saw(signal syscall.Signal) bool {
	if w == nil {
		return false
	}
	answer := []byte{0}
	if _, err := w.line.Write([]byte{byte(signal)}); err == nil {
		_, _ = w.line.Read(answer)
	}
	return answer[0] != 0
}

// resume undoes a SIGSTOP to the whole group, after which only collwatch may be continued.
func (w *witness) resume() {
	if w != nil {
		_ = syscall.Kill(w.pid, syscall.SIGCONT)
	}
}

// dismiss reaps the witness, since a container's first process may never do so.
func (w *witness) dismiss() {
	if w != nil {
		w.line.Close()
		w.resume()
		_, _ = syscall.Wait4(w.pid, nil, 0, nil)
	}
}

// raiseDefault does to this process what the signal does to one that has no handler.
func raiseDefault(signal syscall.Signal) { C.cw_raise_default(C.int(signal)) }
