package flightrecorder

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const fixture = "testdata/version1.collwatch"

func TestAVersion1RecordStillOpens(t *testing.T) {
	snap, err := Read(fixture)
	require.NoError(t, err)
	assert.Equal(t, &snapshot.Snapshot{
		Version: 1, Job: "example", Attempt: "2", Serial: 8, TakenAt: 1_700_000_061_000, IntervalMs: 10_000, State: snapshot.Running,
		Process: snapshot.Process{ID: "0123456789abcdef", Host: "node1", PID: 4242, Rank: 1, WorldSize: 2, StartedAt: 1_700_000_000_000},
		Stall:   &snapshot.Stall{Group: "tp", Message: "all_reduce #4 makes no progress", AgeMs: 60_000},
		Groups: []snapshot.Group{{
			ID: "tp", Name: "tp", Size: 2, Rank: 1, GlobalRank: 1, Device: 1, Members: snapshot.Ranks{{Step: 1, Count: 2}},
			TimeoutMs: 540_000, Finished: 3, Issued: 4, Links: []snapshot.Link{{SendsFinished: 1, SendsIssued: 1}},
			Pending: []snapshot.Work{{State: snapshot.Started, AgeMs: 60_000, Ops: []snapshot.Op{
				{Kind: snapshot.AllReduce, Seq: 4, Count: 1024, Type: "float32", Peer: snapshot.Unknown},
			}}},
		}},
	}, snap)
}

// dyingFile takes a number of bytes, and then none, like the file of a process that is killed.
type dyingFile struct {
	content []byte
	left    int
}

func (f *dyingFile) WriteAt(p []byte, at int64) (int, error) {
	n := min(len(p), f.left)
	f.content = append(f.content, make([]byte, max(0, int(at)+n-len(f.content)))...)
	copy(f.content[at:], p[:n])
	if f.left -= n; n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func TestAWriteCutAtAnyByteLeavesTheSnapshotBeforeIt(t *testing.T) {
	const largest = 24
	rapid.Check(t, func(t *rapid.T) {
		file := &dyingFile{left: 1 << 30}
		w := writer{file: file}
		var before []byte
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, largest), 1, 12).Draw(t, "sizes") {
			serial, payload := uint64(i+1), bytes.Repeat([]byte{byte(i + 1)}, size)
			for cut := 0; before != nil && cut < size+slotSize; cut++ {
				dying := &dyingFile{bytes.Clone(file.content), cut}
				require.Error(t, (&writer{dying, w.newest, w.writes}).write(serial, payload))
				read, err := Payload(dying.content)
				require.NoError(t, err)
				require.Contains(t, [][]byte{before, payload}, read)
			}
			require.NoError(t, w.write(serial, payload))
			read, err := Payload(file.content)
			require.NoError(t, err)
			require.Equal(t, payload, read)
			require.LessOrEqual(t, len(file.content), headerSize+3*largest)
			before = payload
		}
	})
}

func TestUnreadableRecordsSayWhy(t *testing.T) {
	good := Frame(1, []byte(`{"version":1}`))
	newer := bytes.Clone(good)
	newer[len(magic)] = 2
	for want, content := range map[string][]byte{
		"not a collwatch record": nil,
		"cut off or damaged":     good[:len(good)-1],
		"format version 2":       newer,
		"has version 7":          Frame(1, []byte(`{"version":7}`)),
		"cannot be read":         Frame(1, []byte(strings.Repeat("[", 100_000))),
	} {
		_, err := Parse(content)
		require.ErrorContains(t, err, want)
	}
	huge := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(huge, good, 0o600))
	require.NoError(t, os.Truncate(huge, 1<<36))
	_, err := Read(huge)
	assert.ErrorContains(t, err, "the limit is")
}

func TestAnOversizedSnapshotLosesDetailAndSaysSo(t *testing.T) {
	snap := &snapshot.Snapshot{Version: 1, Stall: &snapshot.Stall{Group: "7"}}
	for i := range 1000 {
		snap.Groups = append(snap.Groups, snapshot.Group{ID: fmt.Sprint(i), Links: make([]snapshot.Link, 1000)})
	}
	shared := snap.Groups
	payload, err := Encode(snap, snap)
	require.NoError(t, err)
	read, err := Parse(Frame(1, payload))
	require.NoError(t, err)
	assert.Len(t, read.Groups[7].Links, 1000)
	assert.NotEmpty(t, read.Groups[8].Unwatched)
	assert.Len(t, shared[8].Links, 1000)
}

func FuzzParse(f *testing.F) {
	record, err := os.ReadFile(fixture)
	require.NoError(f, err)
	payload, err := Payload(record)
	require.NoError(f, err)
	f.Add(record)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, input []byte) {
		// Framing takes the input past the checksum.
		for _, record := range [][]byte{input, Frame(1, input)} {
			if snap, err := Parse(record); err == nil {
				require.True(t, Sniff(record[:len(magic)]))
				require.Equal(t, snapshot.Version, snap.Version)
			}
		}
	})
}
