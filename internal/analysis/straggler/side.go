package straggler

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func (w window) onHost(r *rank) float64 { return w.share(r, r.Timing.OnHost) }

// usualOnHost gives the two likes in the middle, so that each rank has one other to be compared with.
func usualOnHost(likes []*rank, w window) [2]*rank {
	sorted := slices.SortedFunc(slices.Values(likes), func(a, b *rank) int { return cmp.Compare(w.onHost(a), w.onHost(b)) })
	return [2]*rank(sorted[(len(sorted)-1)/2:])
}

// sideOf asks whether the time that a rank loses is time in which its GPU had nothing to do. That
// is sampled, and the noise is measured: where clocks agree, ranks sample together and most of it cancels.
func (n *norm) sideOf(r *rank, cost float64) snapshot.Side {
	const errors = 3
	usual := n.usualOnHost[0]
	if usual == r {
		usual = n.usualOnHost[1]
	}
	extra := mapped(n.split(), func(block window) float64 { return block.onHost(r) - block.onHost(usual) })
	switch more, noise := mean(extra), math.Sqrt(varianceOfMean(extra)); {
	case r.Shared:
	case more > cost/2 && more > errors*noise:
		return snapshot.HostSide
	case more < cost/2 && cost-more > errors*noise:
		return snapshot.GPUSide
	}
	return snapshot.UnknownSide
}
