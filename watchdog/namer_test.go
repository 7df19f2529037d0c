package watchdog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
)

func TestMembersAgreeOnKeysAndGroupsDiffer(t *testing.T) {
	keysOf := func(namer *Namer, rank int) (keys []string) {
		for _, members := range [][]int32{{0, 1}, {0, 1}, {1, 0}, {2, 3}, nil} {
			spec, err := namer.Named("tp", rank, 2, members)
			require.NoError(t, err)
			keys = append(keys, spec.Key)
		}
		return append(keys, namer.Hashed(7, "", rank, 2).Key, namer.Hashed(7, "", rank, 2).Key, namer.Hashed(8, "", rank, 2).Key)
	}
	var namer Namer
	keys := keysOf(&namer, 0)
	assert.Equal(t, keys, keysOf(new(Namer), 1), "in another process")
	assert.Equal(t, keys, keysOf(&namer, 1), "in the same process")
	for i, key := range keys {
		assert.NotContains(t, keys[:i], key)
	}
}

func TestACommunicatorWithNoNameIsCalledByItsHash(t *testing.T) {
	assert.Equal(t, "nccl-01234567", new(Namer).Hashed(0x0123456789abcdef, "", 0, 2).Name)
	assert.Equal(t, "tp", new(Namer).Hashed(0x0123456789abcdef, "tp", 0, 2).Name)
}

func TestAnImpossibleGroupIsRefused(t *testing.T) {
	for want, c := range map[string]struct {
		rank, size int
		members    []int32
	}{
		"nRanks is 0":          {0, 0, nil},
		"rank is -1":           {-1, 2, nil},
		"rank is 2":            {2, 2, nil},
		"globalRanks holds -4": {0, 2, []int32{0, -4}},
		"globalRanks holds 5":  {0, 3, []int32{5, 1, 5}},
	} {
		_, err := new(Namer).Named("tp", c.rank, c.size, c.members)
		assertStatus(t, core.InvalidArgument, err, want)
	}
}
