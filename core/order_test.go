package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestNumbersFollowTheOrderOfIssue(t *testing.T) {
	r := newRig()
	group := r.group("ddp", Inherit)
	var works []launched
	for i, stream := range []uintptr{3, 1, 2, 1, 3} {
		works = append(works, r.submit(group, stream, Op{Kind: AllReduce, Count: uint64(100 + i + 1)}))
	}
	for _, w := range works[:3] {
		r.complete(w)
	}
	r.start(works[3])
	r.start(works[4])
	r.pass(warnAfter)

	view := r.Snapshot(time.Now())
	ops := []snapshot.Op{view.Groups[0].Pending[0].Ops[0], view.Groups[0].Pending[1].Ops[0]}
	for _, entry := range view.Recent {
		ops = append(ops, entry.Op)
	}
	assert.Len(t, ops, 5)
	for _, op := range ops {
		assert.Equal(t, op.Count-100, op.Seq)
	}
	assert.Equal(t, snapshot.Queued, view.Groups[0].Pending[1].State, "a communicator runs one launch at a time")
}
