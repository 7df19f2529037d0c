package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPackedRanksReadBackInOrder(t *testing.T) {
	ranks := []int{0, 8, 16, 24, 3, 2, 1, 100}
	packed := PackRanks(ranks)
	assert.Len(t, packed, 3)
	for i, rank := range ranks {
		assert.Equal(t, rank, packed.At(i))
	}
	assert.Equal(t, Unknown, packed.At(-1))
	assert.Equal(t, Unknown, packed.At(len(ranks)))
}
