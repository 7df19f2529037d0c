// Package report writes verdicts for people.
package report

import "github.com/collwatch/collwatch/internal/diagnose"

// Text returns a few lines with no final newline. The first starts with the kind and the ranks.
func Text(v diagnose.Verdict) string {
	return string(v.Kind) + ": " + v.Summary
}
