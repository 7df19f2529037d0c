// Package torchdump decodes the dumps of PyTorch's Flight Recorder, and draws no conclusions from
// them. Package infer does that, and package export writes them.
package torchdump

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/collwatch/collwatch/internal/evidence/pickle"
)

// The limits of one dump, beside those of package pickle, which hold for JSON too.
const (
	MaxFileSize = 256 << 20
	MaxEntries  = 1 << 20
	MaxRanks    = 1 << 20

	// SniffSize is how much of a file Sniff needs.
	SniffSize = 1 << 20

	// maxRankText bounds all the rank lists of a dump together.
	maxRankText = 64 << 20
	maxName     = 256
)

var (
	// ErrNotADump is returned for readable data of another kind.
	ErrNotADump = errors.New("not a Flight Recorder dump")

	errTooManyEntries = fmt.Errorf("holds more than %d entries", MaxEntries)
	errRankText       = fmt.Errorf("its lists of ranks are longer than %d MiB", maxRankText>>20)
)

// Dump is what one rank's file holds, whichever way it was encoded. The rank is not in it.
type Dump struct {
	// Config is keyed by the group's name, and Status by its Entry.LocalID.
	Config  map[string]Config `json:"pg_config"`
	Status  map[string]Status `json:"pg_status"`
	Entries []Entry           `json:"entries"`
}

// Config describes a process group.
type Config struct {
	Desc  Name     `json:"desc"`
	Ranks RankText `json:"ranks"`
}

// Status numbers a group's last work, which may be a collective or a transfer.
type Status struct {
	Enqueued  Number `json:"last_enqueued_collective"`
	Completed Number `json:"last_completed_collective"`
}

// Sniff reports whether a file that starts with prefix is a dump, so that others need not be read.
func Sniff(prefix []byte) bool {
	if !IsPickle(prefix) && !isJSON(prefix) {
		return false
	}
	for _, key := range []string{"pg_config", "pg_status", "profiling_name", "nccl_comm_state", "comm_lib_version"} {
		if bytes.Contains(prefix, []byte(key)) {
			return true
		}
	}
	return false
}

// IsPickle goes by the first byte.
func IsPickle(data []byte) bool { return len(data) > 0 && data[0] == pickle.Proto }

func isJSON(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) }

// Decode reads a pickle or JSON. The Dump keeps no reference to data.
func Decode(data []byte) (*Dump, error) {
	decode := decodeJSON
	if IsPickle(data) {
		decode = decodePickle
	} else if !isJSON(data) {
		return nil, ErrNotADump
	}
	dump, err := decode(data)
	if err != nil {
		return nil, err
	}
	return dump, dump.check()
}

func (d *Dump) check() error {
	if d.Config == nil && d.Status == nil && (len(d.Entries) == 0 || d.Entries[0].Name == "") {
		return ErrNotADump
	}
	if len(d.Entries) > MaxEntries {
		return errTooManyEntries
	}
	size := 0
	for _, c := range d.Config {
		if size += len(c.Ranks); size > maxRankText {
			return errRankText
		}
	}
	for i := range d.Entries {
		if e := &d.Entries[i]; e.Name == "" || e.State == "" || e.Group == [2]Name{} {
			return fmt.Errorf("entry %d lacks profiling_name, process_group or state", i)
		}
	}
	return nil
}
