//go:build plantedpanics

package main

// plantedPanic returns a function that panics, if the test that runs this build chose place.
func plantedPanic(place string) func() {
	if host.Getenv("COLLWATCH_TEST_PANIC") != place {
		return nil
	}
	return func() { panic("planted in the " + place) }
}
