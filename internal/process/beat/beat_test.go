package beat

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLoopsThatStartApartWakeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(UntilNext(time.Second))
		assert.Equal(t, time.Second, UntilNext(time.Second), "on the beat, the next is a whole period away")
		time.Sleep(930 * time.Millisecond)
		for _, period := range []time.Duration{100 * time.Millisecond, 250 * time.Millisecond, time.Second} {
			assert.Equal(t, 70*time.Millisecond, UntilNext(period), period)
		}
	})
}

func TestProcessesTickTogether(t *testing.T) {
	assert.Zero(t, origin.UnixNano()%int64(100*time.Millisecond))
	assert.Contains(t, origin.String(), " m=", "a step of the wall clock must not move the beat")
}
