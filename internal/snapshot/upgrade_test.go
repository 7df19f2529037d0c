package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUpgradeKeepsOnlyNumbersThatNoOrderOfFinishingCouldChange(t *testing.T) {
	entry := func(group string, seq, count uint64, at int64) Entry {
		return Entry{Group: group, Op: Op{Kind: AllReduce, Seq: seq, Count: count}, FinishedAt: at}
	}
	for issueOrder, want := range map[bool][]uint64{false: {0, 2, 3, 0, 0}, true: {1, 2, 3, 1, 2}} {
		s := Snapshot{IssueOrder: issueOrder, Recent: []Entry{
			entry("alike", 1, 7, 100), entry("alike", 2, 8, 200), entry("alike", 3, 8, 200), entry("mixed", 1, 7, 200), entry("mixed", 2, 8, 200),
		}}
		s.Upgrade()
		for i, e := range s.Recent {
			assert.Equal(t, want[i], e.Op.Seq)
		}
	}
}
