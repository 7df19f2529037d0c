package torchlog

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

var errDamaged = errors.New("lines about a timeout are cut short or broken up; give the log as the job wrote it")

// These match text with no spaces, since a pasted line may have been broken anywhere, with or without its space.
var (
	timedOut = regexp.MustCompile(`\[Rank` + rankPattern + `\]Watchdogcaughtcollectiveoperationtimeout:WorkNCCL\((?:SeqNum=(\d+),)?OpType=(\w{1,64}),` +
		`(?:NumelIn=(\d+),NumelOut=(\d+),)?(?:(?:TensorShape=[\[\]\d,]*)?Timeout\(ms\)=(\d+)\)(?:ranfor(\d+)m)?)?`)
	counters = regexp.MustCompile(`astenqueued(?:NCCL)?work:(-?\d+),last(?:startedwork:-?\d+,last)?completed(?:NCCL)?work:(-?\d+)`)
	// These are in the words before the first two.
	groupLabel = regexp.MustCompile(`\[PG(?:ID)?(\w+?)(?:PGGUID([\w:-]{1,64}?))?(?:\(([^)]{0,256})\))?Rank` + rankPattern + `\]([^\[]{0,250})$`)
	failedWork = regexp.MustCompile(`work(?:sequenceid)?:(\d+)`)
	signal     = regexp.MustCompile(`timeoutfrom(?:rank` + rankPattern + `|thislocalrank)`)
	ownStart   = regexp.MustCompile(`^\[[EWIF][^\]]*\](?:\[PG[^\]]*\][^\[]*)?$`)
	// gaveUp is all that the backend of PyTorch 2.16 says of a timeout or an error. The world is named 0.
	gaveUp = regexp.MustCompile(`\[TC\]\[rank=` + rankPattern + `\]\[name=([^\]]{0,64})\](?:Operationtimedout|Abortingprocess)`)
	// rayFold ends the last of several like lines. Its count includes that one.
	rayFold = regexp.MustCompile(`\[repeated(\d{1,6})xacrosscluster\]`)
)

// message is a line, and those after it that may be its rest.
type message struct {
	rank int
	// text has no spaces, and firstLine of its bytes are from the line with the rank.
	text      []byte
	firstLine int
}

func containsAny(text []byte, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(text, []byte(part)) })
}

// beginsMessage is for a line with no rank or time.
func beginsMessage(text []byte) bool { return containsAny(text, "pid=", "what():", "[E P") }

func (m *message) begin(rank int, text []byte) {
	// The C++ runtime's line has at most the prefix of torchrun's tee, which is a local rank.
	if m.rank = rank; bytes.Contains(text, []byte("what():")) {
		m.rank = snapshot.Unknown
	}
	m.append(text)
	m.firstLine = len(m.text)
}

// join takes a line that begins no message of its own.
func (s *Scanner) join(text []byte) {
	mayBegin := containsAny(text, "[E", "[PG", "[Rank", "Watchdog caught")
	if len(s.message.text) > maxJoined {
		s.endMessage()
	}
	if len(s.message.text) > 0 || mayBegin {
		s.message.append(text)
	}
}

func (m *message) append(text []byte) {
	for _, b := range text {
		if b > ' ' {
			m.text = append(m.text, b)
		}
	}
}

func (s *Scanner) endMessage() {
	m := s.message
	s.message = message{rank: snapshot.Unknown, text: m.text[:0]}
	if s.takeAlarm(m) || !containsAny(m.text, "Watchdogcaughtcollective", "astenqueuedwork", "astenqueuedNCCLwork", "Receivedadumpsignal", "detectedbywatchdog") {
		return
	}
	text := string(m.text)
	matches := slices.Concat(timedOut.FindAllStringSubmatchIndex(text, -1), counters.FindAllStringSubmatchIndex(text, -1))
	slices.SortFunc(matches, func(a, b []int) int { return a[0] - b[0] })
	if len(matches) == 0 {
		line := newLine(m.rank, timeOf(m.text))
		if at := strings.Index(text, "Watchdogcaughtcollective"); at >= 0 && at < m.firstLine {
			line.alarm = m.rank
		}
		line.cutShort, s.lines = true, append(s.lines, line)
	}
	for i, match := range matches {
		from, to := 0, len(text)
		if i > 0 {
			from = min(matches[i-1][1], match[0])
		}
		if i+1 < len(matches) {
			to = max(matches[i+1][0], match[1])
		}
		fields := make([]string, len(match)/2)
		for k := range fields {
			if match[2*k] >= 0 {
				fields[k] = text[match[2*k]:match[2*k+1]]
			}
		}
		line := parseMessage(text[from:match[0]], fields, text[match[1]:to])
		// A later line belongs to the rank only if nothing but the message's own start comes before it.
		if i == 0 && line.rank < 0 && (match[0] < m.firstLine || ownStart.MatchString(text[:match[0]])) {
			line.rank = m.rank
		}
		s.add(line)
	}
}

// takeAlarm reports whether the message is one that names no work.
func (s *Scanner) takeAlarm(m message) bool {
	fields := gaveUp.FindSubmatch(m.text)
	if fields == nil {
		return false
	}
	line := newLine(m.rank, timeOf(m.text))
	if string(fields[2]) == "0" {
		line.rank = int(number(string(fields[1])))
	}
	line.alarm, line.folded = line.rank, foldedIn(string(m.text))
	s.add(line)
	return true
}

// parseMessage takes the fields of a timeout or of the counters, and the text on each side.
func parseMessage(before string, fields []string, after string) *Line {
	line, lead := newLine(snapshot.Unknown, timeOf([]byte(before[max(0, strings.LastIndex(before, "[E")):]))), ""
	if m := groupLabel.FindStringSubmatch(before[max(0, strings.LastIndex(before, "[PG")):]); m != nil {
		line.group, line.groupRank, lead = groupName(m[1], m[2], m[3]), int(number(m[4])), m[5]
	}
	if line.group == defaultGroup {
		line.rank = line.groupRank
	}
	line.folded = foldedIn(after)
	if f := fields; strings.HasPrefix(f[0], "[Rank") {
		line.timeout = &timeout{int(number(f[1])), f[3], number(f[2]), number(f[4]), number(f[5]), number(f[6]), number(f[7])}
		line.repeat = strings.HasSuffix(before, ":") && !strings.HasSuffix(before, "]:")
		return line
	}
	line.status = &status{enqueued: number(fields[1]), completed: number(fields[2])}
	// Where no full stop ends the number, it may have taken digits from the start of the next line.
	for line.status.completed > line.status.enqueued && !strings.HasPrefix(after, ".") {
		line.status.completed /= 10
	}
	if m := failedWork.FindStringSubmatch(lead); m != nil {
		line.status.failed = number(m[1])
	} else if m := signal.FindStringSubmatch(lead); m != nil && m[1] != "" {
		line.alarm = int(number(m[1]))
	} else if m != nil {
		line.alarm = line.rank
	}
	return line
}

// foldedIn counts the like lines that Ray says it has dropped.
func foldedIn(text string) int {
	if m := rayFold.FindStringSubmatch(text); m != nil {
		return max(int(number(m[1]))-1, 0)
	}
	return 0
}

func (s *Scanner) add(line *Line) {
	s.lines, s.lastAlarm[line.rank] = append(s.lines, line), line
	if line.timeout != nil && !line.repeat {
		s.lastTimeout[line.rank], s.lastTimeout[snapshot.Unknown] = line, line
	}
}

// groupName ignores any id but 0, since each process counts only its own groups.
func groupName(id, guid, description string) string {
	switch {
	case description == defaultGroup || id == "0" && guid == "":
		return defaultGroup
	case guid == "" || description == "" || description == "undefined":
		return guid
	}
	return description + ":" + guid
}
