//go:build !plantedpanics

package main

// plantedPanic does something only in the build that tests what follows a panic.
func plantedPanic(string) func() { return nil }
