// Package torchdump reads and writes the dumps of PyTorch's Flight Recorder.
package torchdump

import (
	"bytes"
	"errors"
	"fmt"
)

// The limits of one dump.
const (
	MaxFileSize = 256 << 20
	MaxDepth    = 32
	MaxEntries  = 1 << 20
	MaxRanks    = 1 << 20

	// maxValues bounds the memory that a file of tiny values can take.
	maxValues = 1 << 25
	// maxRankText bounds all the rank lists of a dump together.
	maxRankText = 64 << 20
	maxName     = 256
)

var (
	// ErrNotADump is returned for readable data of another kind.
	ErrNotADump = errors.New("not a Flight Recorder dump")

	errCutOff  = errors.New("the file is cut off")
	errTooDeep = fmt.Errorf("nested deeper than %d levels", MaxDepth)
	errTooMany = fmt.Errorf("holds more than %d values", maxValues)

	errTooManyEntries = fmt.Errorf("holds more than %d entries", MaxEntries)
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// rawDump is a dump's content, whichever way it was encoded.
type rawDump struct {
	Config  map[string]rawConfig `json:"pg_config"`
	Status  map[string]rawStatus `json:"pg_status"`
	Entries []rawEntry           `json:"entries"`
	// omitted counts old finished collectives that are not among Entries.
	omitted int
}

type rawConfig struct {
	Desc  string   `json:"desc"`
	Ranks rankText `json:"ranks"`
}

// rawStatus numbers the group's last work, which may be a collective or a transfer.
type rawStatus struct {
	Enqueued  number `json:"last_enqueued_collective"`
	Completed number `json:"last_completed_collective"`
}

type rawEntry struct {
	RecordID number `json:"record_id"`
	// LocalID counts the groups of this process only, so it differs between ranks.
	LocalID       number   `json:"pg_id"`
	Group         []string `json:"process_group"`
	CollectiveSeq number   `json:"collective_seq_id"`
	TransferSeq   number   `json:"p2p_seq_id"`
	// OldSeq is the one counter of PyTorch 2.3 and before.
	OldSeq      number     `json:"seq_id"`
	Name        string     `json:"profiling_name"`
	CreatedNs   number     `json:"time_created_ns"`
	InputSizes  [][]number `json:"input_sizes"`
	OutputSizes [][]number `json:"output_sizes"`
	InputTypes  []string   `json:"input_dtypes"`
	State       string     `json:"state"`
	Retired     bool       `json:"retired"`
	TimeoutMs   number     `json:"timeout_ms"`
}

// Sniff reports whether a file that starts with prefix may be a dump.
func Sniff(prefix []byte) bool { return isPickle(prefix) || isJSON(prefix) }

func isPickle(data []byte) bool { return len(data) > 0 && data[0] == opProto }

func isJSON(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(bytes.TrimPrefix(data, byteOrderMark)), []byte("{"))
}

// Parse reads one rank's dump, a pickle or JSON. path is where it came from: a dump's rank
// is only in its file name.
func Parse(path string, data []byte) (*Dump, error) {
	var raw *rawDump
	var err error
	switch {
	case len(data) > MaxFileSize:
		return nil, fmt.Errorf("larger than %d MiB", MaxFileSize>>20)
	case isPickle(data):
		raw, err = decodePickle(data)
	case isJSON(data):
		raw, err = decodeJSON(bytes.TrimPrefix(data, byteOrderMark))
	default:
		return nil, ErrNotADump
	}
	if err != nil {
		return nil, err
	}
	if raw.Config == nil && raw.Status == nil && (len(raw.Entries) == 0 || raw.Entries[0].Name == "") {
		return nil, ErrNotADump
	}
	if len(raw.Entries) > MaxEntries {
		return nil, errTooManyEntries
	}
	return digest(path, raw)
}
