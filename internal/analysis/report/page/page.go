// Package page draws a verdict as one self-contained HTML page.
package page

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
)

// cellsLabelled is the most ranks whose cells are large enough for their numbers.
const cellsLabelled = 256

// Doctype begins every page.
const Doctype = "<!doctype html>"

//go:embed page.html
var source string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"identify":   report.Identify,
	"lastSeen":   report.LastSeen,
	"calledAt":   report.CalledAt,
	"stackTitle": report.StackTitle,
	"stackLines": report.StackLines,
	"when":       report.When,
	"place":      report.Place,
	"kernels":    report.Kernels,
	"activities": report.Activities,
	"gpus":       report.GPUs,
	"spaced":     func(s diagnose.RankSet) string { return cmp.Or(strings.ReplaceAll(s.Ranks, ",", ", "), s.String()) },
}).Parse(source))

type content struct {
	diagnose.Verdict
	Ranks    []report.RankView
	Labelled bool
	Graph    graph
	Network  graph
	Families []family
	Skipped  []string
	Slow     []string
	Chart    chart
}

// family is the groups that have the same purpose and the same part in the stall.
type family struct {
	Name   string
	Role   diagnose.Role
	Groups []report.GroupView
}

// Write draws the page. skipped are lines about files that were left out.
func Write(out io.Writer, verdict diagnose.Verdict, picture report.Picture, skipped []string) error {
	var page strings.Builder
	err := pageTemplate.Execute(&page, content{
		Verdict: verdict, Ranks: picture.Ranks, Labelled: len(picture.Ranks) <= cellsLabelled,
		Graph: drawGraph(picture.Ranks), Network: drawLinks(verdict), Families: families(picture.Groups), Skipped: skipped,
		Slow: report.SlowLines(picture.Stragglers), Chart: drawChart(picture),
	})
	if err == nil {
		_, err = io.WriteString(out, report.PrintableLines(page.String()))
	}
	return err
}

var groupNumber = regexp.MustCompile(`(^|[:_. -])\d+$`)

// purpose drops the number from a name such as "tensor:37". Digits that are part of a word stay, as in "zero3".
func purpose(name string) string { return cmp.Or(groupNumber.ReplaceAllString(name, ""), "numbered") }

func families(groups []report.GroupView) []family {
	const mostFamilies = 40
	var all []family
	for _, g := range groups {
		name := purpose(g.Name)
		find := func(f family) bool { return f.Name == name && f.Role == g.Role }
		at := slices.IndexFunc(all, find)
		if at < 0 && len(all) >= mostFamilies {
			name = "others"
			at = slices.IndexFunc(all, find)
		}
		if at < 0 {
			at, all = len(all), append(all, family{Name: name, Role: g.Role})
		}
		all[at].Groups = append(all[at].Groups, g)
	}
	for i, f := range all {
		if len(f.Groups) == 1 {
			all[i].Name = f.Groups[0].Name
		}
	}
	order := []diagnose.Role{diagnose.AtFault, diagnose.Waits, diagnose.Bystander}
	slices.SortStableFunc(all, func(a, b family) int { return cmp.Compare(slices.Index(order, a.Role), slices.Index(order, b.Role)) })
	return all
}
