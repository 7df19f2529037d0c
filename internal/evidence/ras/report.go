// Package ras reads the status report of NCCL's RAS subsystem, as text or as JSON.
//
// RAS counts the collectives that each rank has launched eagerly. It counts no replays, sends or
// receives, and does not say what has finished. So a rank that is behind may itself be waiting.
package ras

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

// maxRanks keeps a damaged report from costing unbounded memory.
const maxRanks = 1 << 20

var (
	// ErrNotAReport is for text in which no report is found.
	ErrNotAReport = errors.New("not a report of NCCL's RAS")
	errCutOff     = errors.New("NCCL's RAS report is cut off")
	errTooLarge   = errors.New("NCCL's RAS report has more ranks than any job")
)

// Report is one answer to "status".
type Report struct {
	// Version is NCCL's, or empty.
	Version string
	// GPUs is the job's number of them, or 0 if that is not known.
	GPUs int
	// Communicators has them all from JSON. Text describes only those with an error or a warning.
	Communicators []Communicator
	// Unreachable are the processes that did not answer.
	Unreachable []Process
}

// Process is zero where the report does not name it.
type Process struct {
	// Host is an IP address, and PID is from the process's own namespace.
	Host string
	PID  int
}

// Communicator is one of NCCL's.
type Communicator struct {
	// Hash is in hexadecimal, as in NCCL's debug output.
	Hash string
	// Members has one for each rank, in order.
	Members []Member
	// Remarks are the lines about ranks that the text counts and does not name.
	Remarks []string
}

// Status is a member's, in RAS's words.
type Status string

// The statuses. It is empty where the report does not say.
const (
	Initializing Status = "INIT"
	Running      Status = "RUNNING"
	Finalizing   Status = "FINALIZE"
	Aborting     Status = "ABORT"
	// NoComm is for a process that answers, and has yet to make the communicator or has destroyed it.
	NoComm Status = "NOCOMM"
	// Missing is for a process that does not answer.
	Missing Status = "INCOMPLETE"
)

// Member is a rank of a communicator.
type Member struct {
	Process
	// Device is CUDA's number, or snapshot.Unknown.
	Device int
	Status Status
	// Error is NCCL's, or empty.
	Error string
	// Launched counts by NCCL's name, such as "AllReduce"; before 2.26, all are "collective". Text has
	// only the counts on which members differ. It is nil if the member's are not known.
	Launched map[string]uint64
}

// jsonKey is in every report in JSON.
const jsonKey = `"communicators_count"`

// SniffJSON reports whether a file that starts so holds a report in JSON.
func SniffJSON(start []byte) bool { return bytes.Contains(start, []byte(jsonKey)) }

// BeginsText reports whether a report in text, or an excerpt of one, may begin at the line.
func BeginsText(line []byte) bool {
	has := func(words string) bool { return bytes.Contains(line, []byte(words)) }
	return has("Job summary") || has("Communicators...") || has("per comm") || has(") ") && has("#") && heading.Match(line)
}

// Parse reads the last report in text, which may have other lines around it.
func Parse(text []byte) (*Report, error) {
	parse := parseText
	if SniffJSON(text) {
		parse = parseJSON
	}
	r, err := parse(text)
	if err != nil {
		return nil, err
	}
	r.Unreachable = distinct(r.Unreachable)
	return r, nil
}

// Processes lists all that the report names. Text names only the outliers.
func (r *Report) Processes() []Process {
	all := slices.Clone(r.Unreachable)
	for _, c := range r.Communicators {
		for _, m := range c.Members {
			all = append(all, m.Process)
		}
	}
	return distinct(all)
}

func distinct(processes []Process) []Process {
	slices.SortFunc(processes, func(a, b Process) int { return cmp.Or(cmp.Compare(a.Host, b.Host), a.PID-b.PID) })
	return slices.DeleteFunc(slices.Compact(processes), func(p Process) bool { return p.PID <= 0 })
}
