package capture

import (
	"slices"

	"github.com/collwatch/collwatch/core"
)

// edgeLister is a Driver that lists the edges by which one node waits for the whole of another.
type edgeLister interface {
	FullEdges(graph GraphHandle) (from, to []Node, err error)
}

// spliceEnds puts a finished graph's end marks in line, since a branch slows every replay.
// A mark that stays a leaf counts as well, so nothing here is an error.
func (gs *Graphs) spliceEnds(handle GraphHandle) {
	var ended []bracket
	update(gs.ledger, func(*core.Registry) {
		if g := gs.byHandle[handle]; g != nil && !g.own.isDead() {
			for _, t := range g.tracks {
				if t.last.gpu != nil {
					ended = append(ended, t.last.bracket)
				}
			}
		}
	})
	for _, b := range ended {
		_ = b.gpu.inside(b.spliceEnd)
	}
}

func (b bracket) spliceEnd() error {
	driver, handle := b.gpu.Driver, b.graph.handle
	lister, can := driver.(edgeLister)
	if !can {
		return nil
	}
	b.graph.editing.Lock()
	defer b.graph.editing.Unlock()
	from, to, err := lister.FullEdges(handle)
	if err != nil {
		return err
	}
	end := b.track.end
	// Behind several nodes, the mark would make each one's successors wait for the others.
	last := across(to, from, end)
	if len(last) != 1 {
		return nil
	}
	next := without(across(from, to, last[0]), []Node{end})
	if err := driver.Link(handle, slices.Repeat([]Node{end}, len(next)), next); err != nil {
		return err
	}
	return driver.Unlink(handle, slices.Repeat(last, len(next)), next)
}

// across gives the far ends of the edges whose near end is node.
func across(near, far []Node, node Node) (found []Node) {
	for i := range near {
		if near[i] == node {
			found = append(found, far[i])
		}
	}
	return found
}
