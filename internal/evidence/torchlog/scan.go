package torchlog

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// MaxLines bounds the watchdog's lines in one log.
const MaxLines = 1 << 20

const (
	// rankPattern stops short of ranks that no job has.
	rankPattern = `(\d{1,6})`
	maxRank     = 999_999
	// maxJoined is more than a message of the watchdog's has.
	maxJoined = 4096
)

var (
	// stamp is glog's, which torchrun's own lines have too. It also matches with no spaces.
	stamp = regexp.MustCompile(`[EWIF](?:20\d\d)?(\d{3,4}) ?(\d\d:\d\d:\d\d)\.`)
	// newStart is what torchrun and Slurm print as they start a job's processes afresh.
	newStart = [][]byte{[]byte("will restart worker group"), []byte("Setting OMP_NUM_THREADS"), []byte("JOB REQUEUE"), []byte("requeued")}
)

// Scanner reads one log.
type Scanner struct {
	lines []*Line
	// heard has each rank's last sign of life since the job last started.
	heard map[int]*Line
	// speaker and now are those of the last message that had a time. Its further lines have neither.
	speaker int
	now     time.Time

	message message
	// lastTimeout is by rank, and under Unknown for the whole log.
	lastTimeout map[int]*Line
	// callStack is the timeout whose stack is being read, and report the desync report's.
	callStack, report *Line
	tracebacks        tracebacks
	// lastAlarm is each rank's last line from the watchdog.
	lastAlarm map[int]*Line
}

// NewScanner returns one at the start of a log.
func NewScanner() *Scanner {
	return &Scanner{
		heard: map[int]*Line{}, lastAlarm: map[int]*Line{}, lastTimeout: map[int]*Line{}, speaker: snapshot.Unknown,
		message: message{rank: snapshot.Unknown}, tracebacks: tracebacks{open: map[int]*traceback{}},
	}
}

// Take reads the next line. It splits that at each rank's prefix, since ranks that share a log run into each other.
func (s *Scanner) Take(text []byte) {
	if len(s.lines) > MaxLines {
		return
	}
	rank, from := snapshot.Unknown, 0
	for searched := 0; ; {
		at := bytes.Index(text[searched:], []byte("[rank"))
		if at < 0 {
			break
		}
		at += searched
		searched = at + len("[rank")
		digits, _, closed := bytes.Cut(text[searched:min(len(text), searched+len("999999]:"))], []byte("]:"))
		if next, err := strconv.ParseUint(string(digits), 10, 32); closed && err == nil {
			s.takePart(rank, text[from:at])
			rank, from = int(next), searched+len(digits)+len("]:")
		}
	}
	s.takePart(rank, text[from:])
}

func (s *Scanner) takePart(rank int, text []byte) {
	if len(text) == 0 {
		return
	}
	at := timeOf(text)
	if rank >= 0 || !at.IsZero() || beginsMessage(text) {
		s.endMessage()
		s.message.begin(rank, text)
	} else {
		s.join(text)
	}
	if !at.IsZero() || bytes.Contains(text, []byte(".cpp:")) && bytes.Contains(text, []byte("[E")) {
		s.speaker, s.now = rank, at
		s.tracebacks.date(at)
	}
	if slices.ContainsFunc(newStart, func(words []byte) bool { return bytes.Contains(text, words) }) {
		s.tracebacks.forget()
		clear(s.heard)
	}
	if rank >= 0 {
		if s.heard[rank] == nil {
			s.heard[rank] = newLine(rank, at)
		}
		s.heard[rank].at = at
		s.takeTraceback(rank, at, text)
	}
	s.takeCallStack(rank, text)
	s.takeReport(text)
}

// Lines ends the log.
func (s *Scanner) Lines() ([]*Line, error) {
	if s.endMessage(); len(s.lines) > MaxLines {
		return nil, fmt.Errorf("holds more than %d lines from PyTorch's watchdog", MaxLines)
	}
	if len(s.lines) > 0 && !slices.ContainsFunc(s.lines, func(l *Line) bool { return !l.cutShort }) {
		return nil, errDamaged
	}
	lines, log := slices.Concat(s.lines, s.tracebacks.crashes(), slices.Collect(maps.Values(s.heard))), new(byte)
	for _, line := range lines {
		line.log = log
	}
	return lines, nil
}

// timeOf looks for the clock first, since most lines have none and the pattern has no fixed start.
func timeOf(text []byte) (at time.Time) {
	const longestDate, clock = len("E20261231 "), len("23:59:59.")
	for from := 0; ; from++ {
		colon := bytes.IndexByte(text[from:], ':')
		if from += colon; colon < 0 || from+clock-2 > len(text) {
			return at
		}
		if text[from+3] != ':' || text[from+6] != '.' {
			continue
		}
		if m := stamp.FindSubmatch(text[max(0, from-2-longestDate) : from+clock-2]); m != nil {
			at, _ = time.Parse("20060102 15:04:05", fmt.Sprintf("2000%04s %s", m[1], m[2]))
			return at
		}
	}
}

// number reads PyTorch's -1, for "none yet", as 0. So does a -1 that was printed unsigned.
func number(digits string) uint64 {
	value, err := strconv.ParseUint(digits, 10, 62)
	if err != nil {
		return 0
	}
	return value
}
