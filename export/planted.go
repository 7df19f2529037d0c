//go:build plantedpanics

package main

// plantedPanic returns a function that faults, if the test that runs this build chose place.
func plantedPanic(place string) func() {
	if host.Getenv("COLLWATCH_TEST_PANIC") != place {
		return nil
	}
	return func() { *nowhere = place }
}

var nowhere *string
