package capture

import (
	"errors"
	"time"
)

// The driver is asked for a core dump only at the exit, and collwatch causes the fault that it is taken at.
// A driver that is prepared from the start lets the wait after a device assert succeed.

const (
	// streamsTried is as many as there are hardware queues by default. Those of the stuck work take nothing more.
	streamsTried = 8
	tryEvery     = 50 * time.Millisecond
	// markWithin allows for another process on the GPU, which may be dumping it.
	markWithin = 3 * time.Second
)

// CanDump reports whether the counter kernel is loaded, which cannot be done behind a stuck one.
func (g *GPU) CanDump() bool {
	g.Counters.loading.Lock()
	defer g.Counters.loading.Unlock()
	return g.Counters.kernel != 0
}

// DumpCore begins a dump, which the context does not survive.
func (g *GPU) DumpCore(file string) error {
	return g.inside(func() error {
		stream, err := g.freeStream()
		if err == nil {
			err = g.Driver.DumpAtFault(file)
		}
		if err != nil {
			return err
		}
		// This traps. It is the last call, since a launch that meets the fault can crash the driver.
		return g.Driver.Launch(stream, g.Counters.kernel, 0)
	})
}

// freeStream returns one on which a kernel has just run.
func (g *GPU) freeStream() (Stream, error) {
	marks := map[Stream]slot{}
	for began := time.Now(); time.Since(began) < markWithin; {
		if len(marks) < streamsTried {
			stream, counters, err := g.markNewStream()
			if err != nil {
				return 0, err
			}
			marks[stream] = counters
		}
		time.Sleep(tryEvery)
		for stream, counters := range marks {
			if counters.load().ends != 0 {
				return stream, nil
			}
		}
	}
	return 0, errors.New("the stuck work leaves the GPU no room for the kernel that starts a dump")
}

func (g *GPU) markNewStream() (stream Stream, counters slot, err error) {
	if stream, err = g.Driver.NewStream(); err == nil {
		counters, err = g.Counters.take(g.Driver)
	}
	if err == nil {
		err = g.Driver.Launch(stream, g.Counters.kernel, counters.endsAddress())
	}
	return stream, counters, err
}
