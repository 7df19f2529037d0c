package capture

import (
	"slices"

	"github.com/collwatch/collwatch/core"
)

// Leaf is a track's end mark in an open capture, with the one node that it follows.
type Leaf struct {
	// Capture is 0 if there is no such mark.
	Capture     uint64
	Node, After Node
}

// moveEnd puts the track's end mark behind the stream's last nodes, and returns those.
func (gs *Graphs) moveEnd(b bracket) ([]Node, error) {
	info, err := b.gpu.Driver.CaptureOf(b.stream)
	switch {
	case err != nil || info.ID == 0:
		return nil, gs.abandon(b, err)
	case info.ID != b.graph.captureID:
		return nil, gs.abandon(b, core.Errorf(core.InvalidUsage, "the bracket began in another capture than it ends in"))
	case b.track.end == 0:
		b.track.end, err = b.gpu.Driver.AddNode(info.Graph, info.Tail, b.gpu.Counters.kernel, b.track.slot.endsAddress())
	default:
		err = gs.relink(b, info)
	}
	if err != nil {
		return nil, gs.abandon(b, err)
	}
	update(gs.ledger, func(*core.Registry) {
		b.track.AddEnd()
		b.track.last = place{b, slices.Clone(info.Tail)}
	})
	return info.Tail, nil
}

func (gs *Graphs) relink(b bracket, info Info) error {
	var added, stale []Node
	var sameStream bool
	update(gs.ledger, func(*core.Registry) {
		last := b.track.last
		added, stale, sameStream = without(info.Tail, last.after), without(last.after, info.Tail), b.stream == last.stream
	})
	added = slices.DeleteFunc(added, func(n Node) bool { return b.track.kept[n] }) // CUDA refuses an edge twice
	end := []Node{b.track.end}
	if err := b.gpu.Driver.Link(info.Graph, added, slices.Repeat(end, len(added))); err != nil {
		return err
	}
	// On the same stream the new edges imply the old. Keeping those is harmless, which is as
	// well: CUDA refuses to remove edges from a graph that allocates memory.
	if !sameStream || b.gpu.Driver.Unlink(info.Graph, stale, slices.Repeat(end, len(stale))) != nil {
		for _, n := range stale {
			b.track.kept[n] = true
		}
	}
	return nil
}

func without(nodes, others []Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return slices.Contains(others, n) })
}

// AddOp records an operation of a bracket that the front opened with a Leaf. The lock is held.
func (gs *Graphs) AddOp(registry *core.Registry, captureID uint64, group core.GroupID, id core.WorkID, stream Stream, op core.Op) {
	g := gs.byCapture[captureID]
	if g == nil {
		return
	}
	if i := slices.IndexFunc(g.tracks, func(t *track) bool { return t.group.ID == group }); i >= 0 {
		registry.Record(g.tracks[i].Track, id, op)
		gs.openBracket(registry, id, bracket{g.tracks[i].last.gpu, stream, g, g.tracks[i]})
	}
}

// LeafMoved closes a bracket whose end mark the front has moved. The lock is held.
func (gs *Graphs) LeafMoved(registry *core.Registry, id core.WorkID, after Node) {
	if b := gs.closeBracket(registry, id); b.track != nil {
		b.track.last = place{b, append(b.track.last.after[:0], after)}
	}
}
