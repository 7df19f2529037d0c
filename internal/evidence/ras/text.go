package ras

import (
	"regexp"
	"strconv"
	"strings"
)

// No pattern needs the start of a line, where a launcher or a terminal may have put something.
var (
	versionLine = regexp.MustCompile(`NCCL version (\S+) compiled with`)
	totalsLine  = regexp.MustCompile(`\d+ \d+ (\d+)$`)
	tableRow    = regexp.MustCompile(`(\d+) \d+ \d+ \d+(?:-\d+)? (\d+) (\d+) ([A-Z]+) ([A-Z,]+)$`)
	heading     = regexp.MustCompile(`#(\d+)-(\d+) \(([0-9a-f]+)\) (INCOMPLETE|ERROR|MISMATCH)`)
	processLine = regexp.MustCompile(`Process (\d+) on node (\S+) managing GPU`)
	countsTitle = regexp.MustCompile(`have different (\w+) operation counts`)
	missingLine = regexp.MustCompile(`Missing communicator data from (\d+) rank`)
	// Before 2.26, ranks that gave no data are only listed.
	rankList = regexp.MustCompile(`The (?:missing|unknown) ranks?: ([\d,]+)`)
	// claimLine is about a number of ranks, one rank, or one of those that the last claim was about.
	claimLine = regexp.MustCompile(`(?:(\d+) ranks|Rank (\d+))` +
		`(?: ha(?:s|ve) (?:launched up to operation (\d+)|(not) launched any operations|status ([A-Z]+))| reported ([A-Za-z ]*[a-z]))?` +
		`( -- (?:GPU (\d+).* process (\d+) on node ([\w.:%-]+)|\[process))?`)
)

type tableEntry struct {
	size     int
	status   Status
	troubled bool
}

type textParser struct {
	Report
	rows  map[string]tableEntry
	byID  map[string]*textCommunicator
	all   []*textCommunicator
	open  *textCommunicator
	about string
	// begun is set by the list of communicators, and ended by its last part.
	begun, ended bool
	atTotals     bool
}

func newTextParser() *textParser {
	return &textParser{rows: map[string]tableEntry{}, byID: map[string]*textCommunicator{}}
}

func parseText(text []byte) (*Report, error) {
	p := newTextParser()
	for line := range strings.Lines(string(text)) {
		line = strings.Join(strings.Fields(line), " ")
		if p.begun && (versionLine.MatchString(line) || strings.HasSuffix(line, "Job summary") || strings.Contains(line, "Communicators...")) {
			p = newTextParser()
		}
		p.take(line)
	}
	return p.finish()
}

func number(digits string) int {
	n, _ := strconv.ParseInt(digits, 10, 32)
	return int(n)
}

func (p *textParser) take(line string) {
	if m := heading.FindStringSubmatch(line); m != nil {
		id := m[1] + "-" + m[2]
		if p.byID[id] == nil {
			p.byID[id] = &textCommunicator{hash: shortHash(m[3]), row: p.rows[m[1]], named: map[int]Member{}}
			p.all = append(p.all, p.byID[id])
		}
		p.open, p.about = p.byID[id], ""
	} else if m := processLine.FindStringSubmatch(line); m != nil {
		p.Unreachable = append(p.Unreachable, Process{m[2], number(m[1])})
	} else if m := countsTitle.FindStringSubmatch(line); m != nil {
		p.about = m[1]
	} else if strings.HasSuffix(line, "Warnings") {
		p.ended, p.open = true, nil
	} else if p.open != nil {
		p.open.take(line, p.about)
	} else {
		p.takeSummary(line)
	}
}

func (p *textParser) takeSummary(line string) {
	if m := versionLine.FindStringSubmatch(line); m != nil {
		p.Version = m[1]
	} else if strings.Contains(line, "Communicators...") {
		p.begun = true
	} else if m := tableRow.FindStringSubmatch(line); m != nil {
		p.rows[m[1]] = tableEntry{number(m[2]), Status(m[4]), m[5] != "OK"}
		p.GPUs = max(p.GPUs, number(m[2]), number(m[3]))
	} else if m := totalsLine.FindStringSubmatch(line); m != nil && p.atTotals {
		p.GPUs = number(m[1])
	}
	if line != "" {
		p.atTotals = strings.HasSuffix(line, "(total)")
	}
}

func (p *textParser) finish() (*Report, error) {
	troubled := false
	for _, row := range p.rows {
		troubled = troubled || row.troubled
	}
	switch {
	case !p.begun && len(p.all) == 0:
		return nil, ErrNotAReport
	case len(p.all) == 0 && !p.ended && (troubled || len(p.rows) == 0):
		return nil, errCutOff
	}
	room := 16 * maxRanks
	p.GPUs = min(p.GPUs, maxRanks)
	for _, c := range p.all {
		size := c.size()
		if room -= size * max(len(c.claims), 1); size > maxRanks || room < 0 {
			return nil, errTooLarge
		}
		p.Communicators = append(p.Communicators, c.resolve(size))
	}
	return &p.Report, nil
}
