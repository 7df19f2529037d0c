package fakegpu

import (
	"slices"

	"github.com/collwatch/collwatch/capture"
)

// CaptureOf implements capture.Driver.
func (d *Driver) CaptureOf(stream capture.Stream) (info capture.Info, err error) {
	err = d.call("CaptureOf", func() error {
		if g := d.capturing[stream]; g != nil {
			info = capture.Info{ID: g.captureID, Graph: g.Handle, Tail: slices.Clone(g.tails[stream])}
		}
		return nil
	})
	return info, err
}

// Launch implements capture.Driver.
func (d *Driver) Launch(stream capture.Stream, kernel capture.Kernel, counter capture.Address) error {
	return d.call("Launch", func() error {
		if kernel == 0 || d.capturing[stream] == nil {
			return ErrInvalidValue
		}
		d.capturing[stream].launch(stream, counter)
		return nil
	})
}

// AddNode implements capture.Driver.
func (d *Driver) AddNode(graph capture.GraphHandle, after []capture.Node, kernel capture.Kernel, counter capture.Address) (id capture.Node, err error) {
	err = d.call("AddNode", func() error {
		if kernel == 0 {
			return ErrInvalidValue
		}
		id = d.graphs[graph].add(after, counter)
		return nil
	})
	return id, err
}

// Link implements capture.Driver. Like CUDA, it refuses an edge that is there already.
func (d *Driver) Link(graph capture.GraphHandle, from, to []capture.Node) error {
	return d.call("Link", func() error {
		for i := range from {
			n := d.graphs[graph].nodes[to[i]]
			if slices.Contains(n.after, from[i]) {
				return ErrInvalidValue
			}
			n.after = append(n.after, from[i])
		}
		return nil
	})
}

// Unlink implements capture.Driver.
func (d *Driver) Unlink(graph capture.GraphHandle, from, to []capture.Node) error {
	return d.call("Unlink", func() error {
		for i := range from {
			n := d.graphs[graph].nodes[to[i]]
			at := slices.Index(n.after, from[i])
			if at < 0 {
				return ErrInvalidValue
			}
			n.after = slices.Delete(n.after, at, at+1)
		}
		return nil
	})
}

// Ends implements capture.Driver.
func (d *Driver) Ends(graph capture.GraphHandle) (roots, leaves []capture.Node, err error) {
	err = d.call("Ends", func() error {
		var followed []capture.Node
		for id, n := range d.graphs[graph].nodes {
			leaves, followed = append(leaves, id), append(followed, n.after...)
			if len(n.after) == 0 {
				roots = append(roots, id)
			}
		}
		leaves = slices.DeleteFunc(leaves, func(id capture.Node) bool { return slices.Contains(followed, id) })
		return nil
	})
	return roots, leaves, err
}

// FullEdges lists all of a graph's edges.
func (d *Driver) FullEdges(graph capture.GraphHandle) (from, to []capture.Node, err error) {
	err = d.call("FullEdges", func() error {
		for id, n := range d.graphs[graph].nodes {
			from, to = append(from, n.after...), append(to, slices.Repeat([]capture.Node{id}, len(n.after))...)
		}
		return nil
	})
	return from, to, err
}

// FlagOnDeath implements capture.Driver.
func (d *Driver) FlagOnDeath(graph capture.GraphHandle, flag *uint64) error {
	return d.call("FlagOnDeath", func() error {
		d.graphs[graph].flags = append(d.graphs[graph].flags, flag)
		return nil
	})
}

// NewStream implements capture.Driver.
func (d *Driver) NewStream() (capture.Stream, error) {
	return 1, d.call("NewStream", func() error { return nil })
}

// DumpAtFault implements capture.Driver.
func (d *Driver) DumpAtFault(string) error {
	return d.call("DumpAtFault", func() error { return nil })
}
