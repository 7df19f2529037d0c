package beat

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimeSpentStoppedDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := Clock{Began: time.Now()}
		time.Sleep(1100 * time.Millisecond)
		assert.Equal(t, 1100*time.Millisecond, clock.Read(time.Second))
		time.Sleep(time.Hour)
		assert.Equal(t, 2250*time.Millisecond, clock.Read(time.Second))
	})
}
