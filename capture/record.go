package capture

import (
	"errors"
	"slices"

	"github.com/collwatch/collwatch/core"
)

// track is a group's marks in one graph.
type track struct {
	*core.Track
	group *core.Group
	slot  slot

	// end is a leaf while the capture is open. It moves behind each launch in turn, which
	// needs no word of when the capture ends.
	end Node
	// last is its latest place, under the ledger's lock.
	last place
	// kept are earlier nodes that it still follows, under the graph's editing lock.
	kept map[Node]bool
}

// place is where an end mark hangs: after these nodes, which a bracket ended with.
type place struct {
	bracket
	after []Node
}

type bracket struct {
	gpu    *GPU
	stream Stream
	graph  *graph
	track  *track
}

// Ending says what is known about a bracket's kernels when it closes.
type Ending int

// The endings. The numbers are shared with the C front.
const (
	// Launched means that they are on the stream.
	Launched Ending = iota
	// Cancelled means that there are none.
	Cancelled
	// Abandoned means that they may come later, from another thread, so the graph must be left alone.
	Abandoned
)

// BeginWork records ops in the graph that stream is capturing.
func (gs *Graphs) BeginWork(gpu *GPU, group *core.Group, id core.WorkID, stream Stream, ops []core.Op) error {
	return gpu.inside(func() error {
		b, err := gs.locate(gpu, group, stream)
		if b.track == nil {
			return err
		}
		b.graph.editing.Lock()
		defer b.graph.editing.Unlock()
		stepped := gs.exact.Load() || !b.track.HasSteps()
		if stepped {
			if err := b.step(); err != nil {
				return gs.abandon(b, err)
			}
		}
		update(gs.ledger, func(registry *core.Registry) {
			if stepped {
				b.track.AddStep()
			}
			registry.Record(b.track.Track, id, ops...)
			gs.openBracket(registry, id, b)
		})
		return nil
	})
}

// EndWork closes a bracket. The Leaf lets the front take the group's next launches by itself.
func (gs *Graphs) EndWork(id core.WorkID, ending Ending) (leaf Leaf, err error) {
	var b bracket
	update(gs.ledger, func(registry *core.Registry) {
		b = gs.closeBracket(registry, id)
		switch {
		case b.track == nil:
		case ending == Cancelled:
			registry.Unrecord(b.track.Track, id)
		case ending == Abandoned:
			registry.Abandon(b.track.Track)
		}
	})
	if b.track == nil || ending == Abandoned {
		return leaf, nil
	}
	err = b.gpu.inside(func() error {
		b.graph.editing.Lock()
		defer b.graph.editing.Unlock()
		after, err := gs.moveEnd(b)
		if len(after) == 1 && !gs.exact.Load() {
			leaf = Leaf{Capture: b.graph.captureID, Node: b.track.end, After: after[0]}
		}
		return err
	})
	return leaf, err
}

// openBracket also times the call: NCCL connects to its peers during a capture too.
func (gs *Graphs) openBracket(registry *core.Registry, id core.WorkID, b bracket) {
	if _, open := gs.brackets[id]; !open && !b.track.group.Unregistered() {
		registry.BeginHostCall(id, b.track.group, "capturing a launch")
	}
	b.graph.CapturedOn(b.stream)
	gs.brackets[id] = b
}

// closeBracket returns a bracket with no track if none was open.
func (gs *Graphs) closeBracket(registry *core.Registry, id core.WorkID) bracket {
	b := gs.brackets[id]
	delete(gs.brackets, id)
	registry.EndHostCall(id)
	return b
}

// SetPeer is as for core.Registry. The lock is held.
func (gs *Graphs) SetPeer(id core.WorkID, index int, peer int32) {
	if b := gs.brackets[id]; b.track != nil {
		b.track.SetPeer(id, index, peer)
	}
}

// locate finds or makes the group's track in the stream's capture. It has none if the
// capture is already invalid.
func (gs *Graphs) locate(gpu *GPU, group *core.Group, stream Stream) (bracket, error) {
	b := bracket{gpu: gpu, stream: stream}
	info, err := gpu.Driver.CaptureOf(stream)
	if err != nil || info.ID == 0 {
		return b, err
	}
	update(gs.ledger, func(*core.Registry) { b.graph = gs.byCapture[info.ID] })
	if b.graph == nil {
		if b.graph, err = gs.watch(gpu, info.Graph, info.ID); err != nil {
			return b, err
		}
	}
	b.graph.editing.Lock()
	defer b.graph.editing.Unlock()
	if i := slices.IndexFunc(b.graph.tracks, func(t *track) bool { return t.group == group }); i >= 0 {
		b.track = b.graph.tracks[i]
		return b, nil
	}
	if err := gpu.load(gs.ledger); err != nil { // a capture can span contexts
		return b, err
	}
	counters, err := gpu.Counters.take(gpu.Driver)
	if err != nil {
		return b, err
	}
	update(gs.ledger, func(registry *core.Registry) {
		b.track = &track{Track: registry.AddTrack(b.graph.Graph, group), group: group, slot: counters, kept: map[Node]bool{}}
		b.graph.tracks = append(b.graph.tracks, b.track)
		gs.cells = append(gs.cells, watchedCell{cell: counters.cell, graph: b.graph})
	})
	return b, nil
}

func (b bracket) step() error {
	counter := b.track.slot.beginsAddress()
	if b.track.HasSteps() {
		counter = b.track.slot.stepsAddress()
	}
	return b.gpu.Driver.Launch(b.stream, b.gpu.Counters.kernel, counter)
}

// abandon gives up on a track with missing marks, which would read as a hang.
func (gs *Graphs) abandon(b bracket, cause error) error {
	update(gs.ledger, func(registry *core.Registry) { registry.Abandon(b.track.Track) })
	if failure, _ := errors.AsType[DriverError](cause); failure.Code == captureInvalidated {
		return nil // there will be no graph, and so nothing goes unwatched
	}
	return cause
}
