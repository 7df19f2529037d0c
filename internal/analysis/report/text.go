// Package report has all of a verdict's words: it turns a diagnosis into sentences, and writes them for people.
package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// maxListed bounds the culprits and sides that get a line each.
const maxListed = 8

// Text returns a few lines with no final newline. The first starts with the kind and the ranks.
func Text(v diagnose.Verdict) string {
	lines := []string{string(v.Kind) + ": " + v.Summary}
	add := func(label, text string) { lines = append(lines, fmt.Sprintf("  %-9s %s", label+":", text)) }

	for _, c := range v.Culprits[:min(len(v.Culprits), maxListed)] {
		line := Identify(c)
		if !strings.Contains(v.Summary, c.Why) {
			line += " " + c.Why
		}
		add("culprit", line+LastSeen(c))
	}
	if more := len(v.Culprits) - maxListed; more > 0 {
		add("culprit", fmt.Sprintf("and %d more", more))
	}
	for _, c := range v.Suspects[:min(len(v.Suspects), maxListed)] {
		add("suspect", Identify(c)+" "+c.Why)
	}
	for _, line := range Activities(v) {
		add("doing", line)
	}
	for _, side := range v.Sides[:min(len(v.Sides), maxListed)] {
		add("side", side.Operation+" on "+side.Ranks.String()+CalledAt(side))
	}
	for _, stack := range v.Stacks {
		add("stack", StackTitle(stack))
		for _, line := range StackLines(stack.Frames) {
			lines = append(lines, strings.Repeat(" ", 14)+line)
		}
	}
	for _, running := range v.Kernels {
		add("kernel", Kernels(running))
	}
	for _, line := range GPUs(v) {
		add("gpu", line)
	}
	if v.Waiting.Count > 0 {
		add("waiting", v.Waiting.String())
	}
	if v.Unseen.Count > 0 {
		add("unseen", v.Unseen.String())
	}
	if when := When(v); when != "" {
		add("job", when)
	}
	for _, line := range v.Evidence {
		add("evidence", line)
	}
	for _, line := range v.Advice {
		add("next", line)
	}
	if v.Remedy != nil && v.Remedy.Action == diagnose.Exclude {
		add("next", "Take out of service: "+strings.Join(v.Remedy.Hosts[:min(len(v.Remedy.Hosts), maxListed)], ", "))
	}
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// When says which job it is, and when its stall began. It is empty for a healthy one.
func When(v diagnose.Verdict) string {
	var parts []string
	if v.Job != "" && v.Kind != diagnose.Healthy {
		parts = append(parts, strconv.Quote(v.Job))
	}
	if !v.Since.IsZero() {
		parts = append(parts, "stalled since "+v.Since.Format("2006-01-02 15:04:05 MST"))
	}
	return strings.Join(parts, ", ")
}

func nameOf(c diagnose.Culprit) string {
	switch {
	case c.Rank != nil:
		return fmt.Sprintf("rank %d", *c.Rank)
	case c.GroupRank != nil:
		return fmt.Sprintf("member %d of group %q", *c.GroupRank, c.Group)
	}
	return "a process"
}

// Identify names a culprit and says where it runs, as in "rank 3 (host a, pid 7, GPU 3)".
func Identify(c diagnose.Culprit) string {
	if c.Rank == nil && c.Process == "" && c.PID == 0 && c.Host != "" {
		return "host " + c.Host
	}
	name := nameOf(c)
	var where []string
	if c.Host != "" {
		where = append(where, "host "+c.Host)
	}
	if c.PID != 0 {
		where = append(where, fmt.Sprintf("pid %d", c.PID))
	}
	if c.GPU != nil {
		where = append(where, fmt.Sprintf("GPU %d", *c.GPU))
	}
	if len(where) == 0 {
		return name
	}
	return name + " (" + strings.Join(where, ", ") + ")"
}

// LastSeen is a clause with the culprit's last work, unless its fault already names that.
func LastSeen(c diagnose.Culprit) string {
	if c.LastWork == "" || c.Kind == diagnose.Cycle || c.Kind == diagnose.Mismatch || c.Kind == diagnose.ExtraCall {
		return ""
	}
	return "; last seen: " + c.LastWork
}

// Printable escapes what a terminal would act on, so that names from a job stay text.
func Printable(line string) string {
	var out strings.Builder
	for _, r := range line {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// PrintableLines is Printable for text of several lines.
func PrintableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}
