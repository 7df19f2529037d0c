package page

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// drawLinks has the hosts to exclude in the top row, and the other ends of the stuck paths below. It leaves out what does not fit.
func drawLinks(v diagnose.Verdict) graph {
	const rise = 70
	var rows [2][]string
	for _, link := range v.Links {
		for _, host := range []string{link.From, link.To} {
			row := &rows[1]
			if v.Remedy != nil && slices.Contains(v.Remedy.Hosts, host) {
				row = &rows[0]
			}
			if len(*row) < boxesInRow && !slices.Contains(*row, host) {
				*row = append(*row, host)
			}
		}
	}
	g, boxOf := graph{Width: width}, map[string]*box{}
	for row, hosts := range rows {
		top := margin
		if len(g.Boxes) > 0 {
			top = g.Height + rise
		}
		for i, host := range hosts {
			b := &box{row: row, X: (2*i+1)*width/(2*len(hosts)) - boxWidth/2, Y: top, Role: diagnose.Waits, Title: host, Lines: wrap([]string{host})}
			if row == 0 {
				b.Role, b.Lines = diagnose.AtFault, append(b.Lines, "exclude")
			}
			b.Height = len(b.Lines)*lineHeight + 13
			boxOf[host], g.Boxes, g.Height = b, append(g.Boxes, b), max(g.Height, b.Y+b.Height+4)
		}
	}
	for _, link := range v.Links {
		switch from, to := boxOf[link.From], boxOf[link.To]; {
		case from == nil || to == nil:
		case from.row >= to.row:
			g.Arrows = append(g.Arrows, from.arrowTo(to))
		default:
			g.Arrows = append(g.Arrows, from.arrowDownTo(to))
		}
	}
	return g
}

// arrowDownTo runs beside the arrow that comes up from t.
func (b *box) arrowDownTo(t *box) string {
	const aside = 16
	from, to, bottom := b.X+boxWidth/2, t.X+boxWidth/2, b.Y+b.Height
	if to < from {
		from, to = from+(to-from)/8-aside, to-2*aside
	} else {
		from, to = from+(to-from)/8+aside, to+2*aside
	}
	return fmt.Sprintf("M%d %d C%d %d %d %d %d %d", from, bottom, from, bottom+20, to, t.Y-36, to, t.Y-2)
}
