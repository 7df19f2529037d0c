package driver

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The simulator runs no PTX, and the assembler accepts a register named %clock but reads the cycle counter in its place.
func TestNoRegisterOfTheCounterKernelCanBeTakenForASpecialOne(t *testing.T) {
	declarations := regexp.MustCompile(`\.reg .*;`).FindAllString(counterPTX, -1)
	require.NotEmpty(t, declarations)
	for _, declaration := range declarations {
		assert.NotContains(t, declaration, "%")
	}
}
