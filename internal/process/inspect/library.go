package inspect

import (
	"path"
	"regexp"
	"strings"
	"time"
)

const (
	driverLooks, driverLookEvery = 8, 15 * time.Millisecond
	// driverLooksLimit leaves the helper time to answer with the stack.
	driverLooksLimit = 1500 * time.Millisecond
)

var systemLibrary = regexp.MustCompile(`^(\[vdso\]|ld-|lib(c|m|rt|dl|pthread|gcc_s|stdc\+\+)[.-])`)

// InDriver reports whether the main thread is inside CUDA's driver. It is nil unless several looks agree.
func InDriver(pid int) *bool {
	t, err := openTarget(pid)
	if err != nil {
		return nil
	}
	defer t.memory.Close()
	inside, began := 0, time.Now()
	for range driverLooks {
		library := t.library()
		if library == "" || time.Since(began) > driverLooksLimit {
			return nil
		}
		if strings.HasPrefix(library, "libcuda.") {
			inside++
		}
		time.Sleep(driverLookEvery)
	}
	if inside > 0 && inside < driverLooks {
		return nil
	}
	return new(inside > 0)
}

// library is the main thread's innermost that is not the system's, or "". It tells a wait inside
// CUDA or PyTorch from one of the program's own, which a Python stack does not.
func (t *target) library() string {
	m, found := t.momentOf(t.pid)
	if !found {
		return ""
	}
	for pc := range t.calls(m) {
		if mapping := t.mappingAt(pc); mapping != nil && mapping.Pathname != "" && !systemLibrary.MatchString(path.Base(mapping.Pathname)) {
			return path.Base(mapping.Pathname)
		}
	}
	return ""
}
