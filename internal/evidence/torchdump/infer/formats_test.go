package infer

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/pickle"
	"github.com/collwatch/collwatch/internal/evidence/torchdump/export"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

// exported returns the files of a small stalled job, by path.
func exported(t testing.TB, size int) map[string][]byte {
	t.Helper()
	var views []*snapshot.Snapshot
	for _, input := range jobgen.Stalled(size) {
		views = append(views, input.Snapshot)
	}
	dir := t.TempDir()
	count, err := export.Write(dir, views)
	require.NoError(t, err)
	require.Equal(t, size, count)
	_, err = export.Write(dir, views)
	require.ErrorIs(t, err, os.ErrExist)

	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	files := map[string][]byte{}
	for _, path := range paths {
		files[path], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return files
}

func TestExportedRecordsGiveTheSameCulprit(t *testing.T) {
	var dumps []*Digest
	for path, data := range exported(t, 32) {
		dump, err := parse(path, data)
		require.NoError(t, err)
		dumps = append(dumps, dump)
	}
	job, err := Assemble(dumps)
	require.NoError(t, err)
	assert.Equal(t, []int{jobgen.StalledCulprit(32)}, named(report.Verdict(diagnose.Diagnose(job.Inputs))))
}

func TestEveryCutIsAnError(t *testing.T) {
	text, err := json.Marshal(script(2, "0 all_reduce 7 scheduled"))
	require.NoError(t, err)
	files := exported(t, 2)
	files["json"] = text
	for _, data := range files {
		for length := 1; length < len(data); length++ {
			_, err := parse("trace_0", data[:length])
			require.ErrorIs(t, err, pickle.ErrCutOff, "cut at %d", length)
		}
	}
}

// repickle shares equal strings, as PyTorch's pickler does, and adds what JSON dumps lack.
const repickle = `
import json, pickle, sys
frames = [{"name": "forward", "state": "completed", "line": -1, "time": 0.5}]
def share(pairs):
    return {sys.intern(k): sys.intern(v) if isinstance(v, str) else v for k, v in pairs}
for i, line in enumerate(sys.stdin):
    dump = json.loads(line, object_pairs_hook=share)
    dump["entries"] = [{"frames": frames, **e, "process_group": tuple(e["process_group"])} for e in dump["entries"]]
    print(pickle.dumps(dump, protocol=2 + i % 4).hex())
`

func TestPicklesAndJSONDecodeAlike(t *testing.T) {
	python, err := exec.LookPath("python3")
	require.NoError(t, err)
	layout := jobgen.Layout{Tensor: 2, Data: 2, Pipeline: 3, Expert: 1, Iterations: 20, Microbatches: 3, Layers: 2}
	files := jobgen.New(layout, 0, jobgen.Fault{Kind: jobgen.HostHang, Rank: 3, At: 0.9}).Run().Dumps(jobgen.Recorder{Batched: true, History: 2000})
	var lines bytes.Buffer
	for rank := range layout.Size() {
		fmt.Fprintf(&lines, "%s\n", files[rank])
	}
	command := exec.Command(python, "-c", repickle)
	command.Stdin = &lines
	output, err := command.Output()
	require.NoError(t, err)

	pickles := map[int][]byte{}
	for rank, field := range strings.Fields(string(output)) {
		pickles[rank], err = hex.DecodeString(field)
		require.NoError(t, err)
	}
	fromPickles := decodeAll(t, pickles)
	for _, dump := range fromPickles {
		assert.NotEmpty(t, dump.RecentCalls())
		for i := range dump.Entries {
			dump.Entries[i].Stack = nil
		}
	}
	assert.Equal(t, decodeAll(t, files), fromPickles)
}

// FuzzParse takes two ranks' files all the way to a verdict.
func FuzzParse(f *testing.F) {
	for _, data := range exported(f, 2) {
		f.Add(data, data)
	}
	a, _ := json.Marshal(script(2, "0 all_reduce 6 completed", "0 send~0->1 4 scheduled", "0 coalesced 4 scheduled"))
	b, _ := json.Marshal(with(script(2, "0 recv~1<-0 4 started", "1 gloo:barrier 7 scheduled+retired"), "pg_status", status("0", 4)))
	f.Add(a, b)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var dumps []*Digest
		for name, data := range map[string][]byte{"trace_0": first, "trace_1": second} {
			if dump, err := parse(name, data); err == nil {
				dumps = append(dumps, dump)
			}
		}
		if job, err := Assemble(dumps); err == nil {
			v := report.Verdict(diagnose.Explain(job.Inputs))
			assert.Subset(t, []int{0, 1}, named(v))
		}
	})
}
