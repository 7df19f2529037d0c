package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/evidence"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

const (
	recordedRanks = 8
	unrelated     = "not a record, a dump, or a log with a timeout"
)

func putEvidence(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

// putRecords writes the records of a stalled job, in a folder for each of two hosts.
func putRecords(t *testing.T, dir string, change func(*snapshot.Snapshot)) {
	t.Helper()
	for rank, input := range jobgen.Stalled(recordedRanks) {
		view := input.Snapshot
		view.Process.StartedAt, view.TakenAt = 1_000_000, 2_000_000
		change(view)
		payload, err := json.Marshal(view)
		require.NoError(t, err)
		putEvidence(t, filepath.Join(dir, fmt.Sprint("host", rank%2), view.Process.ID+".collwatch"), flightrecorder.Frame(view.Serial, payload))
	}
}

func asRecorded(*snapshot.Snapshot) {}

func runDiagnose(args ...string) (string, error) {
	var out bytes.Buffer
	cmd := newDiagnoseCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&bytes.Buffer{})
	err := cmd.Execute()
	return out.String(), err
}

func requireCulprit(t *testing.T, args ...string) diagnosis {
	t.Helper()
	out, err := runDiagnose(append(args, "--json")...)
	require.NoError(t, err)
	var result diagnosis
	require.NoError(t, json.Unmarshal([]byte(out), &result))
	require.Equal(t, diagnose.Absent, result.Kind, out)
	require.Len(t, result.Culprits, 1)
	require.Equal(t, jobgen.StalledCulprit(recordedRanks), *result.Culprits[0].Rank)
	return result
}

func TestDiagnoseTakesEachProcessNewestRecord(t *testing.T) {
	dir := t.TempDir()
	putRecords(t, filepath.Join(dir, "records"), func(s *snapshot.Snapshot) { s.Serial = 9 })
	putRecords(t, filepath.Join(dir, "store"), func(s *snapshot.Snapshot) { s.Groups, s.Stall = nil, nil })
	result := requireCulprit(t, dir)
	assert.Equal(t, recordedRanks, result.RanksRead)
	assert.Equal(t, evidence.Records, result.Source)
	assert.Equal(t, 1005, result.Culprits[0].PID)
}

func TestDiagnoseAsksWhichRun(t *testing.T) {
	for _, attempt := range []string{"", "1"} {
		dir := t.TempDir()
		putRecords(t, dir, asRecorded)
		putRecords(t, dir, func(s *snapshot.Snapshot) {
			s.Attempt, s.Stall = attempt, nil
			s.Process.ID, s.Process.PID, s.Process.StartedAt, s.TakenAt = "next"+s.Process.ID, s.Process.PID+100, 3_000_000, 4_000_000
			for i := range s.Groups {
				s.Groups[i].Pending = nil
			}
		})
		_, err := runDiagnose(dir)
		require.ErrorContains(t, err, "the records of 2 runs are mixed; choose one with --run N")
		requireCulprit(t, dir, "--run", "2")
		out, err := runDiagnose(dir, "--run", "1")
		require.NoError(t, err)
		assert.Contains(t, out, "no stall is seen")
		_, err = runDiagnose(dir, "--run", "3")
		require.ErrorContains(t, err, "numbered 1 to 2")
	}
}

func TestDiagnoseDumpsAsPeopleCollectThem(t *testing.T) {
	records, dir := t.TempDir(), t.TempDir()
	putRecords(t, records, asRecorded)
	requireCulprit(t, records, "--export-torch", filepath.Join(dir, "node1"))
	dump := func(rank int) string { return filepath.Join(dir, "node1", fmt.Sprint("collwatch_rank_", rank)) }

	require.NoError(t, os.Remove(dump(0)))
	require.NoError(t, os.Truncate(dump(1), 0))
	require.NoError(t, os.Truncate(dump(2), 200))
	require.NoError(t, os.Truncate(dump(3), torchdump.MaxFileSize+1))
	require.NoError(t, os.Rename(dump(4), filepath.Join(dir, "other_prefix4.pkl")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "trigger_0.pipe"), 0o600))
	require.NoError(t, os.Symlink(dir, filepath.Join(dir, "loop")))
	putEvidence(t, filepath.Join(dir, "slurm-17.out"), []byte("step 1\n"))
	putEvidence(t, filepath.Join(dir, "metrics_3.jsonl"), []byte("{\"loss\": 1}\n{\"loss\": 2}\n"))

	result := requireCulprit(t, dir)
	assert.Equal(t, evidence.Dumps, result.Source)
	assert.Equal(t, 4, result.RanksRead)
	reasons := map[string]string{}
	for _, skipped := range result.Skipped {
		reasons[filepath.Base(skipped.File)] = skipped.Reason
	}
	assert.Equal(t, map[string]string{
		"collwatch_rank_1": "the file is empty", "collwatch_rank_2": "the file is cut off", "collwatch_rank_3": "larger than 256 MiB",
		"trigger_0.pipe": unrelated, "slurm-17.out": unrelated, "metrics_3.jsonl": unrelated,
	}, reasons)
}

func TestDiagnoseWithNothingToRead(t *testing.T) {
	dir := t.TempDir()
	_, err := runDiagnose(filepath.Join(dir, "missing"))
	require.ErrorContains(t, err, "no such file")
	putEvidence(t, filepath.Join(dir, "trace_\x1b[2J0"), nil)
	_, err = runDiagnose(dir)
	require.ErrorContains(t, err, "found no collwatch record or Flight Recorder dump")
	assert.ErrorContains(t, err, `trace_\x1b[2J0: the file is empty`)
}

func TestDiagnoseKeepsNamesAsText(t *testing.T) {
	const name = "</svg><script>alert(1)</script>\x1b[2J\"\n"
	dir, html := t.TempDir(), filepath.Join(t.TempDir(), "verdict.html")
	putRecords(t, dir, func(s *snapshot.Snapshot) {
		s.Process.Host = name
		for i := range s.Groups {
			s.Groups[i].Name = name
		}
	})
	out, err := runDiagnose(dir, "--html", html)
	require.NoError(t, err)
	assert.NotContains(t, out, "\x1b")
	assert.Contains(t, out, `host </svg><script>alert(1)</script>\x1b[2J"\n, pid 1005`)

	page, err := os.ReadFile(html)
	require.NoError(t, err)
	assert.Contains(t, string(page), "&lt;script&gt;alert(1)")
	assert.NotRegexp(t, `<script|src=|href=|https?:`, string(page))
}

func TestDiagnoseOverwritesOnlyAPage(t *testing.T) {
	records, dir := t.TempDir(), t.TempDir()
	putRecords(t, records, asRecorded)
	requireCulprit(t, records, "--export-torch", dir)
	dumps, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	_, err = runDiagnose(append([]string{"--html"}, dumps...)...)
	require.ErrorContains(t, err, "--html would overwrite")
	assert.Equal(t, recordedRanks, requireCulprit(t, dir).RanksRead)

	page := filepath.Join(t.TempDir(), "page")
	requireCulprit(t, dir, "--html", page)
	requireCulprit(t, dir, "--html", page)
}

func TestDiagnoseReadsStandardInputAndPipes(t *testing.T) {
	log := "[E ProcessGroupNCCL.cpp:1] [PG 0 Rank 0] Timeout at NCCL work: 8, last enqueued NCCL work: 8, last completed NCCL work: 7.\n" +
		"[E ProcessGroupNCCL.cpp:1] [PG 0 Rank 1] Received a timeout signal. Last enqueued NCCL work: 7, last completed NCCL work: 7.\n"
	run := func(input string, args ...string) (string, error) {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		defer reader.Close()
		_, err = writer.WriteString(input)
		require.NoError(t, errors.Join(err, writer.Close()))
		if args == nil {
			args = []string{fmt.Sprint("/dev/fd/", reader.Fd())}
		}
		var out bytes.Buffer
		cmd := newDiagnoseCommand()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(args)
		cmd.SetIn(reader)
		cmd.SetOut(&out)
		err = cmd.Execute()
		return out.String(), err
	}
	// Nothing ever writes to PyTorch's pipe.
	waiting := filepath.Join(t.TempDir(), "trace_0.pipe")
	require.NoError(t, syscall.Mkfifo(waiting, 0o600))
	for _, args := range [][]string{{"-"}, {"/dev/stdin"}, nil, {"-", "-", waiting}} {
		out, err := run(log, args...)
		require.NoError(t, err, args)
		assert.Contains(t, out, "absent: rank 1 never issued collective #8", args)
	}
	_, err := run(`{"pg_config": {}, "pg_status": {}}`)
	require.ErrorContains(t, err, "a dump's rank is only in its file's name")
	_, err = run("", "-")
	require.ErrorContains(t, err, "standard input: the file is empty")
}
