// Package torchlog reads what PyTorch's NCCL watchdog writes to a job's log when it times out.
package torchlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// MaxLines bounds the watchdog's lines in one log.
const MaxLines = 1 << 20

const (
	// defaultGroup is the name of the group that holds every rank.
	defaultGroup = "default_pg"
	// rankPattern stops short of ranks that no job has.
	rankPattern = `(\d{1,6})`
)

var (
	rankPrefix = regexp.MustCompile(`\[rank` + rankPattern + `\]:`)
	stamp      = regexp.MustCompile(`\[[EWIF](\d{3,4}) (\d\d:\d\d:\d\d)`)
	groupLabel = regexp.MustCompile(`\[PG (?:ID )?(\w+)(?: PG GUID ([\w:-]{1,64}))? ?(?:\(([^)]{0,256})\))? Rank ` + rankPattern + `\]`)
	timedOut   = regexp.MustCompile(`\[Rank ` + rankPattern + `\] Watchdog caught collective operation timeout: ` +
		`WorkNCCL\((?:SeqNum=(\d+), )?OpType=(\w{1,64})(?:, NumelIn=(\d+), NumelOut=(\d+))?.*?Timeout\(ms\)=(\d+)\) ran for (\d+)`)
	counters = regexp.MustCompile(`(?i)(?:work(?: sequence id)?: (\d+),?(?: PG status:)? )?last enqueued (?:NCCL )?work: (-?\d+), last completed (?:NCCL )?work: (-?\d+)`)
)

// Line is what one line says.
type Line struct {
	// rank is the global rank, or Unknown.
	rank int
	// at is zero in a line without a time. Its year is not known.
	at time.Time
	// group is empty unless the line names it in a way that all ranks share.
	group     string
	groupRank int

	timeout *timeout
	status  *status
}

// timeout is equal in all the lines that repeat one.
type timeout struct {
	// rank is the global rank in some versions, and the rank in the group in others.
	rank                         int
	operation                    string
	seq, elementsIn, elementsOut uint64
	timeoutMs, ageMs             uint64
}

// status is a group's counters. failed is the number of the work that timed out, or 0.
type status struct{ failed, enqueued, completed uint64 }

// Scan returns the watchdog's lines. Longer lines than the reader's buffer are read in pieces.
func Scan(log *bufio.Reader) ([]Line, error) {
	var lines []Line
	for {
		text, err := log.ReadSlice('\n')
		if bytes.Contains(text, []byte("WorkNCCL(")) || bytes.Contains(text, []byte("ast enqueued ")) {
			lines = appendLines(lines, string(text))
		}
		switch {
		case len(lines) > MaxLines:
			return nil, fmt.Errorf("holds more than %d lines from PyTorch's watchdog", MaxLines)
		case errors.Is(err, io.EOF):
			return lines, nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// appendLines splits text at each rank's prefix, since ranks that share a log run into each other.
func appendLines(lines []Line, text string) []Line {
	rank, from := snapshot.Unknown, 0
	for _, prefix := range rankPrefix.FindAllStringSubmatchIndex(text, -1) {
		lines = appendLine(lines, rank, text[from:prefix[0]])
		rank, from = int(number(text[prefix[2]:prefix[3]])), prefix[1]
	}
	return appendLine(lines, rank, text[from:])
}

func appendLine(lines []Line, rank int, text string) []Line {
	line := Line{rank: rank}
	if m := timedOut.FindStringSubmatch(text); m != nil {
		line.timeout = &timeout{int(number(m[1])), m[3], number(m[2]), number(m[4]), number(m[5]), number(m[6]), number(m[7])}
	}
	if m := groupLabel.FindStringSubmatch(text); m != nil {
		line.group, line.groupRank = groupName(m[1], m[2], m[3]), int(number(m[4]))
		if m := counters.FindStringSubmatch(text); m != nil {
			line.status = &status{number(m[1]), number(m[2]), number(m[3])}
		}
	}
	if line.group == defaultGroup {
		line.rank = line.groupRank
	}
	if m := stamp.FindStringSubmatch(text); m != nil {
		line.at, _ = time.Parse("0102 15:04:05", fmt.Sprintf("%04s %s", m[1], m[2]))
	}
	if line.timeout == nil && line.status == nil {
		return lines
	}
	return append(lines, line)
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

// number reads PyTorch's -1, for "none yet", as 0. So does a -1 that was printed unsigned.
func number(digits string) uint64 {
	value, err := strconv.ParseUint(digits, 10, 62)
	if err != nil {
		return 0
	}
	return value
}
