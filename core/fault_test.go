package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnNCCLErrorHasItsAge(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	r.pass(time.Second)
	r.FailFromNCCL(group, "a network error")
	r.pass(3 * time.Second)
	assert.EqualValues(t, 3000, r.Snapshot(time.Now()).Faults[0].AgeMs)
}
