package capture

import (
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

func TestATotalOutlastsTheWrapOfBothHalves(t *testing.T) {
	const marks, units, rounds = 1 << 30, 1<<30 + 1, 9
	var counter uint64
	var seen total
	for range rounds {
		counter += units<<32 + marks
		seen.follow(&counter)
	}
	assert.Equal(t, uint64(rounds*marks), seen.count)
	assert.Equal(t, rounds*units*1024*time.Nanosecond, seen.time)
}

func TestACellIsAsLargeAsTheKernelTakesItToBe(t *testing.T) {
	assert.EqualValues(t, 1<<5, unsafe.Sizeof(cell{}))
}
