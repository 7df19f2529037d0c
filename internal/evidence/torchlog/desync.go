package torchlog

import (
	"regexp"
	"strings"
)

// desyncReport is what PyTorch prints of one group under TORCH_NCCL_DESYNC_DEBUG.
type desyncReport struct {
	// reporter and the keys of states are ranks in the group.
	reporter int
	states   map[int]state
	// whole says that it lists every member.
	whole bool
	// seq is that of the part that is being read.
	seq uint64
}

// state is the last collective that a member's GPU has begun. The operation may be empty.
type state struct {
	seq       uint64
	operation string
	finished  bool
}

const rankList = `\[([\d, ]+)\]`

var (
	reportStart = regexp.MustCompile(`\[` + rankPattern + `\] Timeout at collective: (\w{1,64}), #(\d+)`)
	reportPart  = regexp.MustCompile(`#(\d+) (?:started|finished) ranks:|` + rankList +
		` (?:(finished|joined but didn't finish) collective #(\d+)|(started|finished) ([A-Z_]{1,64})\b|are the lagging ranks)`)
)

func (s *Scanner) takeReport(text []byte) {
	if containsAny(text, "Timeout at collective") {
		if m := reportStart.FindStringSubmatch(string(text)); m != nil {
			s.endMessage()
			s.report = newLine(s.speaker, s.now)
			s.report.groupRank, s.report.report = int(number(m[1])), &desyncReport{reporter: int(number(m[1])), states: map[int]state{}}
			s.report.timeout = &timeout{rank: s.report.groupRank, operation: m[2], seq: number(m[3])}
			s.lines = append(s.lines, s.report)
		}
	}
	if s.report == nil || !containsAny(text, "started ", "finished ", "joined ", "lagging ranks") {
		return
	}
	r := s.report.report
	for _, m := range reportPart.FindAllStringSubmatch(string(text), -1) {
		heading, ranks, lagged, laggedAt, did, operation := m[1], m[2], m[3], m[4], m[5], m[6]
		if heading != "" {
			r.seq, r.whole = number(heading), true
			continue
		}
		at := state{finished: true} // they never joined any
		if lagged != "" {
			at = state{seq: number(laggedAt), finished: lagged == "finished"}
		} else if did != "" {
			at = state{r.seq, operation, did == "finished"}
		}
		for rank := range strings.FieldsSeq(strings.ReplaceAll(ranks, ",", " ")) {
			if n := number(rank); n <= maxRank && (did == "" || r.seq > 0) {
				r.states[int(n)] = at
			}
		}
	}
}
