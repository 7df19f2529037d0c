package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	adviceSlowIO  = "It is moving data, and may only be slow: check that disk or server. To allow for it, declare a phase or raise the timeout; 'collwatch extend' does so now."
	adviceSlowCPU = "It is computing, and may only be slow. If its stack stays the same, look for a loop that does not end; otherwise declare a phase or raise the timeout."
)

var activityWords = map[snapshot.Doing]string{
	snapshot.Idle: "is doing nothing", snapshot.Computing: "is using CPU", snapshot.Reading: "is reading", snapshot.Writing: "is writing",
}

// activityOf is nil unless the finding is of a rank that is late on its host, and has been looked at.
func activityOf(f *diagnose.Finding) *diagnose.Activity {
	r := f.Rank
	if r == nil || r.Failure != "" || r.Stuck.Where != diagnose.Nowhere || r.Process.GPUWait != nil || r.Process.Inspected().Activity == nil {
		return nil
	}
	seen := r.Process.Inspected().Activity
	a := &diagnose.Activity{Doing: cmp.Or(seen.Own, snapshot.Idle), File: seen.File, Children: seen.Children}
	if a.Doing == snapshot.Idle && seen.ThreadWorks {
		a.Doing = snapshot.Computing
	}
	if seen.Children > 0 {
		a.ChildrenDoing = cmp.Or(seen.ChildDoes, snapshot.Idle)
	}
	return a
}

// Activities has a sentence for each of the first few late ranks.
func Activities(v diagnose.Verdict) (lines []string) {
	for _, c := range slices.Concat(v.Culprits, v.Suspects) {
		if c.Activity != nil && len(lines) < maxClauses {
			lines = append(lines, describeActivity(c))
		}
	}
	return lines
}

func describeActivity(c diagnose.Culprit) string {
	a := c.Activity
	words := nameOf(c) + " " + activityWords[a.Doing]
	if a.File != "" && a.Doing == snapshot.Idle && cmp.Or(a.ChildrenDoing, snapshot.Idle) == snapshot.Idle {
		return fmt.Sprintf("%s has lately written to %q, which is still open", nameOf(c), a.File)
	}
	switch {
	case a.ChildrenDoing == snapshot.Idle:
		words += fmt.Sprintf(", with %d idle %s", a.Children, map[bool]string{true: "child", false: "children"}[a.Children == 1])
	case a.ChildrenDoing != "":
		words += ", and a child of it " + activityWords[a.ChildrenDoing]
	}
	if a.File != "" {
		words += fmt.Sprintf("; the file is %q", a.File)
	}
	return words
}

// adviseOnActivity is empty for a rank that does nothing, as in a deadlock.
func adviseOnActivity(a *diagnose.Activity) string {
	does := func(doing snapshot.Doing) bool { return a.Doing == doing || a.ChildrenDoing == doing }
	switch {
	case a == nil:
	case a.File != "" || does(snapshot.Writing) || does(snapshot.Reading):
		return adviceSlowIO
	case does(snapshot.Computing):
		return adviceSlowCPU
	}
	return ""
}
