package page

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
)

// The graph has a row for each distance from the cause. A row with too many waits merges
// the similar ones, so its size does not depend on the job's.
const (
	boxesInRow = 4
	mostRows   = 20

	width      = 1080
	boxWidth   = 252
	lineHeight = 19
	rowGap     = 42
	margin     = 44
	lineChars  = 30
)

type graph struct {
	Width, Height int
	Boxes         []*box
	Arrows        []string
}

type box struct {
	X, Y, Height int
	Role         diagnose.Role
	Lines        []string
	Title        string

	row   int
	ranks []report.RankView
}

func drawGraph(ranks []report.RankView) graph {
	rows := make([][]int, mostRows)
	for i, r := range ranks {
		if r.Distance >= 0 {
			row := min(r.Distance, mostRows-1)
			rows[row] = append(rows[row], i)
		}
	}
	g := graph{Width: width}
	boxOf := make([]*box, len(ranks))
	for row, members := range rows {
		clusters, top := cluster(ranks, members), max(margin, g.Height+rowGap)
		for i, indexes := range clusters {
			b := &box{row: row, X: (2*i+1)*width/(2*len(clusters)) - boxWidth/2, Y: top}
			for _, index := range indexes {
				boxOf[index], b.ranks = b, append(b.ranks, ranks[index])
			}
			b.label()
			b.Height = len(b.Lines)*lineHeight + 13
			g.Boxes, g.Height = append(g.Boxes, b), max(g.Height, b.Y+b.Height+4)
		}
	}
	for _, b := range g.Boxes {
		for _, target := range b.targets(boxOf) {
			g.Arrows = append(g.Arrows, b.arrowTo(target))
		}
	}
	return g
}

// cluster divides a row as finely as fits.
func cluster(ranks []report.RankView, members []int) [][]int {
	type key struct {
		role diagnose.Role
		kind diagnose.Kind
		wait any
	}
	groupings := []func(*report.WaitView) any{
		func(w *report.WaitView) any { return w },
		func(w *report.WaitView) any { return purpose(w.Group) + string(w.OpKind) },
		func(w *report.WaitView) any { return w.OpKind },
	}
	var clusters [][]int
	for _, grouping := range groupings {
		clusters = nil
		at := map[key]int{}
		for _, index := range members {
			k := key{role: ranks[index].Role, kind: ranks[index].Kind}
			if w := ranks[index].Wait; w != nil {
				k.wait = grouping(w)
			}
			if _, known := at[k]; !known {
				at[k], clusters = len(clusters), append(clusters, nil)
			}
			clusters[at[k]] = append(clusters[at[k]], index)
		}
		if len(clusters) <= boxesInRow {
			return clusters
		}
	}
	return append(clusters[:boxesInRow-1:boxesInRow-1], slices.Concat(clusters[boxesInRow-1:]...))
}

func (b *box) label() {
	first := b.ranks[0]
	b.Role = first.Role
	numbers := make([]int, len(b.ranks))
	waits := map[*report.WaitView]bool{}
	sameKind, sameOp, sameGroup := true, true, true
	for i, r := range b.ranks {
		numbers[i], sameKind = r.Rank, sameKind && r.Kind == first.Kind
		if r.Wait != nil && first.Wait != nil {
			waits[r.Wait] = true
			sameOp, sameGroup = sameOp && r.Wait.OpKind == first.Wait.OpKind, sameGroup && purpose(r.Wait.Group) == purpose(first.Wait.Group)
		}
	}
	b.Title = diagnose.NewRankSet(numbers).String()
	who := b.Title
	if len(numbers) == 1 {
		who = first.Name
	} else if len(who) > lineChars-6 {
		who = fmt.Sprintf("%d ranks, from rank %d", len(numbers), first.Rank)
	}
	b.Lines = []string{who}
	switch w := first.Wait; {
	case len(waits) == 1:
		b.Lines = append(b.Lines, "in "+w.Operation, w.Group)
	case len(waits) > 1 && sameOp && sameGroup:
		b.Lines = append(b.Lines, fmt.Sprintf("in %d × %s", len(waits), w.OpKind), purpose(w.Group))
	case len(waits) > 1:
		b.Lines = append(b.Lines, fmt.Sprintf("in %d operations", len(waits)), "several groups")
	case sameKind:
		b.Lines = append(b.Lines, string(first.Kind))
	default:
		b.Lines = append(b.Lines, "several causes")
	}
	b.Title = strings.Join(append([]string{b.Title}, b.Lines[1:]...), "\n")
	b.Lines = wrap(b.Lines)
}

// wrap breaks long lines, after a space or a punctuation mark where there is one.
func wrap(lines []string) (wrapped []string) {
	for _, line := range lines {
		rest := []rune(line)
		for len(rest) > lineChars {
			end := lineChars
			for at := lineChars; at > lineChars/2; at-- {
				if !unicode.IsLetter(rest[at-1]) && !unicode.IsDigit(rest[at-1]) {
					end = at
					break
				}
			}
			wrapped, rest = append(wrapped, string(rest[:end])), rest[end:]
		}
		wrapped = append(wrapped, string(rest))
	}
	return wrapped
}

// targets are the boxes of the row above that b waits for; in the top row, of that row.
func (b *box) targets(boxOf []*box) []*box {
	var targets []*box
	seen := map[*report.WaitView]bool{nil: true}
	for _, r := range b.ranks {
		if seen[r.Wait] {
			continue
		}
		seen[r.Wait] = true
		for _, index := range r.Wait.Lacks {
			if t := boxOf[index]; t != nil && t.row == max(b.row-1, 0) && !slices.Contains(targets, t) {
				targets = append(targets, t)
			}
		}
	}
	return targets
}

func (b *box) arrowTo(t *box) string {
	from, to := b.X+boxWidth/2, t.X+boxWidth/2
	if t.row != b.row {
		bottom := t.Y + t.Height + 2
		to += (from - to) / 8
		return fmt.Sprintf("M%d %d C%d %d %d %d %d %d", from, b.Y, from, b.Y-22, to, bottom+30, to, bottom)
	}
	// Within a cycle, the two directions arch at different heights.
	rise := 30
	if to > from {
		from, to = from+60, to-60
	} else {
		rise, from, to = 54, from+20, to-20
	}
	return fmt.Sprintf("M%d %d C%d %d %d %d %d %d", from, b.Y, from, b.Y-rise, to, b.Y-rise, to, b.Y-2)
}
