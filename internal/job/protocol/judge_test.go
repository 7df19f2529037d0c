package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestATimeoutIsPassedOnAsOneBeforeItsHeaderSaysSo(t *testing.T) {
	j := judgement{round: &round{entries: map[string]Entry{}}, roles: map[string]Role{}}
	for id, view := range map[string]*snapshot.Snapshot{
		"ended": {State: snapshot.Ended, Stall: &snapshot.Stall{TimedOut: true}},
		"late":  {State: snapshot.Running, Groups: make([]snapshot.Group, 1)},
	} {
		view.Process.ID = id
		entry := Entry{Header: &Header{}, Member: membership.Member{Snapshot: view}}
		j.round.entries[id], j.run.Members = entry, append(j.run.Members, &entry.Member)
	}
	j.passOnEnding()
	assert.Equal(t, map[string]Role{"late": Ordered}, j.roles)
	assert.True(t, j.TimedOut)
}
