// Package inspected turns what `collwatch inspect` saw of a job, on one host or several, into snapshots.
// It holds every guess about what a stack means.
package inspected

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"regexp"

	"github.com/collwatch/collwatch/internal/evidence/ras"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// Version is that of the saved form, whose fields are only ever added.
	Version = 1
	// MaxSize bounds a saved file, and RAS's report.
	MaxSize = 256 << 20
)

// Host is one run of the command. It is the field "inspected" of its JSON.
type Host struct {
	Version int `json:"version"`
	// Job is empty where no launcher names it.
	Job string `json:"job,omitempty"`
	// TakenAt is in Unix milliseconds, and SpanMs is how long each process was looked at.
	TakenAt   int64     `json:"taken_at"`
	SpanMs    int64     `json:"span_ms"`
	Processes []Process `json:"processes"`
	// RAS is nil unless it answered. NoRAS says why it did not, in a job that has one.
	RAS   *RAS   `json:"ras,omitempty"`
	NoRAS string `json:"no_ras,omitempty"`
}

// Process is one rank.
type Process struct {
	snapshot.Process
	snapshot.Sight
	// OwnPID is the pid in its own namespace, by which RAS knows it.
	OwnPID  int  `json:"own_pid"`
	Stopped bool `json:"stopped,omitempty"`
	// ToAllow says what would let it be read, if it may not.
	ToAllow string `json:"to_allow,omitempty"`
}

// RAS is the last of its answers. With only one, it has neither grown nor been steady.
type RAS struct {
	// Report is compressed, since each host of a large job saves megabytes of it.
	Report      []byte `json:"report"`
	Unreachable int    `json:"unreachable,omitempty"`
	Grew        bool   `json:"grew,omitempty"`
	Steady      bool   `json:"steady,omitempty"`
}

// NewRAS takes one answer or two, oldest first.
func NewRAS(answers ...[]byte) (*RAS, error) {
	r := &RAS{}
	var before map[string]uint64
	for _, answer := range answers {
		report, err := ras.Parse(answer)
		if err != nil {
			return nil, err
		}
		counts := countsOf(report)
		r.Unreachable, r.Steady = len(report.Unreachable), before != nil
		for key, count := range counts {
			earlier, known := before[key]
			r.Grew, r.Steady = r.Grew || known && count != earlier, r.Steady && known && count == earlier
		}
		before = counts
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(answers[len(answers)-1])
	_ = packer.Close()
	r.Report = packed.Bytes()
	return r, nil
}

func countsOf(report *ras.Report) map[string]uint64 {
	counts := map[string]uint64{}
	for _, c := range report.Communicators {
		for rank, m := range c.Members {
			for name, count := range m.Launched {
				counts[fmt.Sprint(c.Hash, " ", rank, " ", name)] += count
			}
		}
	}
	return counts
}

func (r *RAS) parse() (*ras.Report, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(r.Report))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, MaxSize))
	if err != nil {
		return nil, err
	}
	return ras.Parse(text)
}

var field = regexp.MustCompile(`"inspected":\s*\{`)

// Sniff reports whether text has the start of a Host in it.
func Sniff(text []byte) bool {
	return bytes.Contains(text, []byte(`"inspected":`)) && field.Match(text)
}

// Parse reads every Host in text, which may have other lines between them, as a scheduler's log has.
func Parse(text []byte) (hosts []*Host, err error) {
	for _, at := range field.FindAllIndex(text, -1) {
		h := &Host{}
		if err := json.NewDecoder(bytes.NewReader(text[at[1]-1:])).Decode(h); err != nil {
			return nil, fmt.Errorf("the output of collwatch inspect is cut off, or mixed with another host's; give each host a file of its own (%w)", err)
		}
		if h.Version != Version {
			return nil, fmt.Errorf("the inspection has version %d, and this collwatch reads version %d", h.Version, Version)
		}
		hosts = append(hosts, h)
	}
	return hosts, nil
}
