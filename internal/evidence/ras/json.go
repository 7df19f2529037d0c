package ras

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// inProgress is the ncclResult_t of a call that has not ended.
const inProgress = 7

var errorNames = map[int]string{
	1: "Unhandled CUDA error", 2: "System error", 3: "Internal error", 4: "Invalid argument", 5: "Invalid usage", 6: "Remote process error",
}

type jsonReport struct {
	Version       string `json:"nccl_version"`
	Communicators []struct {
		Hash    string
		Size    int
		Ranks   []jsonRank
		Missing []jsonRank `json:"missing_ranks"`
	}
}

type jsonRank struct {
	Rank, PID int
	Host      string
	Device    int               `json:"cuda_dev"`
	Counts    map[string]uint64 `json:"collective_counts"`
	Status    struct {
		InitState    int  `json:"init_state"`
		AsyncError   int  `json:"async_error"`
		Finalized    bool `json:"finalize_called"`
		Destroyed    bool `json:"destroy_flag"`
		Aborted      bool `json:"abort_flag"`
		Unresponsive bool
		Dead         bool `json:"considered_dead"`
	}
}

// lostComma is where NCCL 2.28 leaves one out, in each rank that is missing.
var lostComma = regexp.MustCompile(`("nvml_dev": -?\d+)(\s+"status")`)

// lastInJSON passes over what a shell or a log has put around the reports.
func lastInJSON(text []byte) (last *jsonReport, err error) {
	for start := bytes.IndexByte(text, '{'); start >= 0; start = bytes.Index(text, []byte("\n{")) {
		var given jsonReport
		decoder := json.NewDecoder(bytes.NewReader(text[start:]))
		if failure := decoder.Decode(&given); failure != nil {
			err = failure
		} else if given.Communicators != nil {
			last = &given
		}
		text = text[start+max(int(decoder.InputOffset()), 1):]
	}
	switch {
	case last != nil:
		return last, nil
	case err == nil:
		return nil, ErrNotAReport
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutOff
	}
	return nil, fmt.Errorf("NCCL's RAS report is damaged: %w", err)
}

func parseJSON(text []byte) (*Report, error) {
	given, err := lastInJSON(lostComma.ReplaceAll(text, []byte("$1,$2")))
	if err != nil {
		return nil, err
	}
	r, gpus, room := &Report{Version: given.Version}, map[gpu]bool{}, 16*maxRanks
	for _, c := range given.Communicators {
		if room -= c.Size; c.Size < 1 || c.Size > maxRanks || room < 0 {
			return nil, fmt.Errorf("NCCL's RAS report is damaged: a communicator has the size %d", c.Size)
		}
		members := unknownMembers(c.Size)
		for i, rank := range append(c.Ranks, c.Missing...) {
			if rank.Rank < 0 || rank.Rank >= c.Size {
				return nil, fmt.Errorf("NCCL's RAS report is damaged: a communicator of %d has the rank %d", c.Size, rank.Rank)
			}
			m := rank.member(i >= len(c.Ranks))
			if members[rank.Rank], gpus[m.gpu()] = m, true; m.Status == Missing {
				r.Unreachable = append(r.Unreachable, m.Process)
			}
		}
		r.Communicators = append(r.Communicators, Communicator{Hash: shortHash(c.Hash), Members: members})
		r.GPUs = max(r.GPUs, c.Size, len(gpus))
	}
	return r, nil
}

func (r jsonRank) member(absent bool) Member {
	s := r.Status
	m := Member{Device: r.Device, Status: Running, Launched: r.Counts, Error: cmp.Or(errorNames[s.InitState], errorNames[s.AsyncError])}
	if r.PID > 0 {
		m.Process = Process{r.Host, r.PID}
	}
	switch {
	case s.Unresponsive || s.Dead:
		m.Status = Missing
	case absent:
		m.Status = NoComm
	case s.Aborted:
		m.Status = Aborting
	case s.Finalized || s.Destroyed:
		m.Status = Finalizing
	case s.InitState == inProgress:
		m.Status = Initializing
	}
	return m
}

func unknownMembers(size int) []Member {
	members := make([]Member, size)
	for i := range members {
		members[i].Device = snapshot.Unknown
	}
	return members
}

// shortHash is the same for the two formats.
func shortHash(hash string) string { return cmp.Or(strings.TrimLeft(hash, "0x"), "0") }

// gpu tells one rank of the job from another.
type gpu struct {
	Process
	device int
}

func (m Member) gpu() gpu { return gpu{m.Process, m.Device} }
