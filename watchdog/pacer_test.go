package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestThePacerHurriesOnlyWhenThatHelps(t *testing.T) {
	const long = time.Minute
	for name, c := range map[string]struct {
		load
		want time.Duration
	}{
		"nothing has changed":   {load{now: idleAfter, patience: long}, idleTick},
		"not for long":          {load{now: idleAfter - 1, patience: long}, activeTick},
		"something has changed": {load{now: idleAfter, revision: 1, patience: long}, activeTick},
		"a stall":               {load{now: idleAfter, stalled: true, patience: long}, stalledTick},
		"an action":             {load{now: idleAfter, stalled: true, acting: true, patience: long}, fastestTick},
		"a short threshold":     {load{now: idleAfter, patience: time.Second}, time.Second / ticksPerWarning},
		"a tiny threshold":      {load{now: idleAfter, patience: time.Millisecond}, fastestTick},
		"many records":          {load{now: activeTick, records: 2 * recordsPerTick, patience: long}, activeTick / 2},
		"records in no time":    {load{records: 1, patience: long}, fastestTick},
	} {
		assert.Equal(t, c.want, new(pacer).next(c.load), name)
	}
}

func TestThePacerStaysQuickBetweenBursts(t *testing.T) {
	var p pacer
	p.next(load{now: fastestTick, records: recordsPerTick, patience: time.Minute})
	assert.Equal(t, fastestTick*3/2, p.next(load{now: 2 * fastestTick, patience: time.Minute}))
}
