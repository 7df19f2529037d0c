// Package fakegpu is a capture.Driver for tests, on which marks pass and graphs run by hand.
package fakegpu

import (
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// Errors that CUDA gives.
var (
	ErrInvalidValue     = capture.DriverError{Code: 1, Message: "CUDA_ERROR_INVALID_VALUE"}
	ErrIllegalAddress   = capture.DriverError{Code: 700, Message: "CUDA_ERROR_ILLEGAL_ADDRESS"}
	ErrContextDestroyed = capture.DriverError{Code: 709, Message: "CUDA_ERROR_CONTEXT_IS_DESTROYED"}
)

// An Interceptor runs ahead of each driver call. It may block, and its error is the call's.
type Interceptor func(call string, context capture.Context) error

// Driver fails its test when it is called outside Enter and Leave.
type Driver struct {
	t testing.TB

	mu        sync.Mutex
	intercept Interceptor
	entered   map[int]capture.Context // by thread
	pending   map[core.Mark]bool
	serial    uintptr
	pinned    [][]byte
	capturing map[capture.Stream]*Graph
	graphs    map[capture.GraphHandle]*Graph
}

// New returns a driver with nothing on its GPU.
func New(t testing.TB) *Driver {
	return &Driver{
		t: t, entered: map[int]capture.Context{}, pending: map[core.Mark]bool{},
		capturing: map[capture.Stream]*Graph{}, graphs: map[capture.GraphHandle]*Graph{},
	}
}

// Intercept replaces the interceptor, which may be nil.
func (d *Driver) Intercept(intercept Interceptor) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = intercept
}

// Refuse makes every call of one method fail.
func (d *Driver) Refuse(method string, err error) {
	d.Intercept(func(call string, _ capture.Context) error {
		if call == method {
			return err
		}
		return nil
	})
}

// Current returns the calling thread's context.
func (d *Driver) Current() capture.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.entered[unix.Gettid()]
}

// Record puts a mark, or with 0 a new one, where the GPU has yet to pass it.
func (d *Driver) Record(mark core.Mark) core.Mark {
	d.mu.Lock()
	defer d.mu.Unlock()
	if mark == 0 {
		mark = core.Mark(d.newHandle())
	}
	d.pending[mark] = true
	return mark
}

// Pass lets the GPU pass marks.
func (d *Driver) Pass(marks ...core.Mark) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, mark := range marks {
		d.pending[mark] = false
	}
}

// Pins counts the stretches of memory that were pinned.
func (d *Driver) Pins() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.pinned)
}

func (d *Driver) newHandle() uintptr {
	d.serial++
	return d.serial
}

// call runs a method's body under the lock, unless the interceptor objects.
func (d *Driver) call(method string, body func() error) error {
	d.mu.Lock()
	context, inside := d.entered[unix.Gettid()]
	intercept := d.intercept
	d.mu.Unlock()
	if !inside {
		d.t.Errorf("%s was called outside Enter and Leave", method)
	}
	if intercept != nil {
		if err := intercept(method, context); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return body()
}

// Enter implements capture.Driver.
func (d *Driver) Enter(context capture.Context) (int, error) {
	runtime.LockOSThread()
	d.mu.Lock()
	d.entered[unix.Gettid()] = context
	d.mu.Unlock()
	err := d.call("Enter", func() error { return nil })
	if err != nil {
		d.Leave(0)
	}
	return 0, err
}

// Leave implements capture.Driver.
func (d *Driver) Leave(int) {
	defer runtime.UnlockOSThread()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.entered, unix.Gettid())
}

// Passed implements capture.Driver.
func (d *Driver) Passed(mark core.Mark) (passed bool, err error) {
	err = d.call("Passed", func() error { passed = !d.pending[mark]; return nil })
	return passed, err
}

// NewMark implements capture.Driver.
func (d *Driver) NewMark() (mark core.Mark, err error) {
	err = d.call("NewMark", func() error { mark = core.Mark(d.newHandle()); return nil })
	return mark, err
}

// LoadCounter implements capture.Driver.
func (d *Driver) LoadCounter() (kernel capture.Kernel, err error) {
	err = d.call("LoadCounter", func() error { kernel = d.newHandle(); return nil })
	return kernel, err
}

// Pin implements capture.Driver. An address is the stretch's number, and an offset in its low half.
func (d *Driver) Pin(memory []byte) (address capture.Address, err error) {
	err = d.call("Pin", func() error {
		d.pinned = append(d.pinned, memory)
		address = capture.Address(len(d.pinned)) << 32
		return nil
	})
	return address, err
}
