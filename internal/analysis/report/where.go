package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// framesShown is how many of a stack the text has. The JSON and the page have all.
const framesShown = 5

// Place is a frame as an editor or a terminal would link it.
func Place(f snapshot.Frame) string {
	if f.Line <= 0 {
		return fmt.Sprintf("%s (%s)", f.Function, f.File)
	}
	return fmt.Sprintf("%s:%d in %s", f.File, f.Line, f.Function)
}

// StackTitle says whose stack it is, or why there is none.
func StackTitle(s diagnose.SharedStack) string {
	title := s.Ranks.String()
	if s.Role == diagnose.Waits {
		title += ", waiting"
	}
	if s.Of != "" {
		title += ", " + s.Of
	}
	if s.Missing != "" {
		title += ": none, since " + s.Missing
	}
	return title
}

// StackLines has the program's own frames first, from the innermost, and then what that one has called.
func StackLines(stack snapshot.Stack) (lines []string) {
	own := stack.Own()
	for _, f := range own[:min(len(own), framesShown)] {
		lines = append(lines, Place(f))
	}
	if at := slices.IndexFunc(stack, func(f snapshot.Frame) bool { return f.IsOwn() || f.Function != "?" && !f.IsCollwatch() }); at >= 0 && stack[at] != own[0] {
		lines = append(lines, "inside "+Place(stack[at]))
	}
	return lines
}

// CalledAt is a clause with the line that issued a side's operation, if that is known.
func CalledAt(side diagnose.Side) string {
	if side.CalledAt == nil {
		return ""
	}
	return ", called at " + Place(*side.CalledAt)
}

// Kernels says what ran on some ranks' GPUs.
func Kernels(r diagnose.Running) string {
	if r.Missing != "" {
		return r.Ranks.String() + ": not known, since " + r.Missing
	}
	return r.Ranks.String() + ": " + cmp.Or(strings.Join(r.Names, ", "), "none")
}

// GPUs has a line for each culprit's, and for any other that is broken.
func GPUs(v diagnose.Verdict) (lines []string) {
	var gpus []diagnose.BrokenGPU
	if v.Remedy != nil {
		gpus = slices.Clone(v.Remedy.GPUs)
	}
	for _, c := range v.Culprits {
		listed := func(g diagnose.BrokenGPU) bool { return g.Host == c.Host && g.BusID == c.Device.BusID }
		if c.Device != nil && len(gpus) < maxListed && !slices.ContainsFunc(gpus, listed) {
			gpus = append(gpus, diagnose.BrokenGPU{Host: c.Host, GPU: *c.Device})
		}
	}
	for _, g := range gpus[:min(len(gpus), maxListed)] {
		line := fmt.Sprintf("%s at %s on %s", cmp.Or(g.UUID, fmt.Sprint("GPU ", g.Device)), g.BusID, g.Host)
		lines = append(lines, strings.Join(append([]string{line}, g.Troubles...), "; "))
	}
	return lines
}
