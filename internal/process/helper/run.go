package helper

/*
#include <stdlib.h>
#include "unnoticed.h"
*/
import "C"

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// run returns within the request's limit and Grace.
func (h Helper) run(task string, request Request, answer any) error {
	done := make(chan error, 1)
	var output []byte
	go func() {
		var err error
		output, err = h.exchange(task, request, nil)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil || json.Unmarshal(output, answer) == nil {
			return err
		}
	case <-time.After(request.Limit + Grace):
	}
	return errors.New("collwatch-helper failed, or did not finish in time")
}

// exchange leaves the helper to run on if its task is the hook. With no file for its output, it returns that.
func (h Helper) exchange(task string, request Request, output *os.File) (answer []byte, err error) {
	input, err := memoryFile()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	if output == nil {
		if output, err = memoryFile(); err != nil {
			return nil, err
		}
		defer output.Close()
	}
	text, _ := json.Marshal(request)
	if _, err := input.WriteAt(text, 0); err != nil {
		return nil, err
	}
	// Neither the helper nor the user's command is part of the job.
	env := slices.DeleteFunc(h.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LD_PRELOAD=") })
	spawn := C.cw_spawn{argv: cStrings([]string{h.Path, task}), envp: cStrings(env), input: C.int(input.Fd()), output: C.int(output.Fd())}
	defer C.free(unsafe.Pointer(spawn.argv))
	defer C.free(unsafe.Pointer(spawn.envp))
	if task != HookTask {
		spawn.limit_ms = C.int((request.Limit + Grace).Milliseconds())
	}
	if C.cw_run_unnoticed(&spawn); spawn.error != 0 {
		return nil, fmt.Errorf("cannot run %s: %w", h.Path, unix.Errno(spawn.error))
	}
	answer, _ = io.ReadAll(io.NewSectionReader(output, 0, maxAnswer))
	return answer, nil
}

func memoryFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("collwatch", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), "memory"), nil
}

// cStrings puts the pointers and their texts in one allocation.
func cStrings(texts []string) **C.char {
	joined, at := strings.Join(texts, "\x00"), (len(texts)+1)*int(unsafe.Sizeof(uintptr(0)))
	block := C.calloc(C.size_t(at+len(joined)+1), 1)
	copy(unsafe.Slice((*byte)(unsafe.Add(block, at)), len(joined)), joined)
	for i, text := range texts {
		unsafe.Slice((**C.char)(block), len(texts))[i] = (*C.char)(unsafe.Add(block, at))
		at += len(text) + 1
	}
	return (**C.char)(block)
}
