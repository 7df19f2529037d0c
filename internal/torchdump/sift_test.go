package torchdump

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/jobgen"
)

// repickle shares equal strings, as PyTorch's pickler does, and adds what JSON dumps lack.
const repickle = `
import json, pickle, sys
frames = [{"name": "forward", "state": "completed"}]
def share(pairs):
    return {sys.intern(k): sys.intern(v) if isinstance(v, str) else v for k, v in pairs}
out = []
for i, dump in enumerate(json.load(sys.stdin, object_pairs_hook=share)):
    dump["entries"] = [{"frames": list(frames), **e, "is_p2p": " " in e["profiling_name"]} for e in dump["entries"]]
    out.append(pickle.dumps(dump, protocol=2 + i % 4).hex())
print(" ".join(out))
`

func TestPicklesAndJSONGiveTheSameVerdict(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("python3 writes the pickles, and is not on PATH")
	}
	for seed := range uint64(8) {
		layout := jobgen.Layout{Tensor: 2, Data: 2, Pipeline: 3, Expert: 1, Iterations: 6, Microbatches: 3, Layers: 2, BufferedSends: true}
		job := jobgen.New(layout, seed, jobgen.Fault{Kind: jobgen.HostHang, Rank: int(seed), At: 0.6 + float64(seed)/30}).Run()
		var contents []dict
		for rank := range layout.Size() {
			contents = append(contents, recorder{batched: seed%2 == 0, history: 2000}.dump(job, rank))
		}
		text, err := json.Marshal(contents)
		require.NoError(t, err)
		command := exec.Command(python, "-c", repickle)
		command.Stdin = bytes.NewReader(text)
		output, err := command.Output()
		require.NoError(t, err)

		var dumps []*Dump
		for rank, field := range strings.Fields(string(output)) {
			data, err := hex.DecodeString(field)
			require.NoError(t, err)
			_, omitted, err := sift(data)
			require.NoError(t, err)
			require.Positive(t, omitted)
			dump, err := Parse(fmt.Sprint("trace_", rank), data)
			require.NoError(t, err)
			dumps = append(dumps, dump)
		}
		pickled, err := Assemble(dumps)
		require.NoError(t, err)
		verdict := diagnose.Diagnose(pickled.Inputs)
		assert.Equal(t, judge(t, numbered(contents...)), verdict)
		assert.Equal(t, []int{int(seed)}, named(verdict))
	}
}
