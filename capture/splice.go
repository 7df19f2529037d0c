package capture

import "slices"

// lastBrackets gives those that a graph's end marks follow. The lock is held.
func (gs *Graphs) lastBrackets(handle GraphHandle) (last []bracket) {
	if g := gs.byHandle[handle]; g != nil && !g.own.isDead() {
		for _, t := range g.tracks {
			if t.last.gpu != nil {
				last = append(last, t.last.bracket)
			}
		}
	}
	return last
}

// spliceEnd puts a finished graph's end mark in line, since a branch slows every replay.
func (b bracket) spliceEnd() error {
	driver, handle := b.gpu.Driver, b.graph.handle
	b.graph.editing.Lock()
	defer b.graph.editing.Unlock()
	from, to, err := driver.FullEdges(handle)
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
