package evidence

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

// files maps names to contents.
type files map[string][]byte

func (all files) put(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range all {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func (all files) read(t *testing.T) *Evidence {
	t.Helper()
	found, err := Read([]string{all.put(t)}, Options{})
	require.NoError(t, err)
	return found
}

func (all files) each(suffix string, change func([]byte) []byte) files {
	changed := files{}
	for name, data := range all {
		changed[name+suffix] = change(data)
	}
	return changed
}

func (all files) tarred() []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	_ = w.WriteHeader(&tar.Header{Name: "job/", Typeflag: tar.TypeDir})
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_ = w.WriteHeader(&tar.Header{Name: "job/" + name, Size: int64(len(all[name]))})
		_, _ = w.Write(all[name])
	}
	_ = w.Close()
	return out.Bytes()
}

func (all files) zipped() []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, data := range all {
		member, _ := w.Create(name)
		_, _ = member.Write(data)
	}
	_ = w.Close()
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func culprits(v diagnose.Verdict) []int {
	ranks := []int{}
	for _, c := range v.Culprits {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
}

const absentRank = 2

func stalledJob() *jobgen.Job {
	layout := jobgen.Layout{Tensor: 2, Data: 2, Pipeline: 1, Expert: 1, Iterations: 2, Microbatches: 2, Layers: 2}
	return jobgen.New(layout, 0, jobgen.Fault{Kind: jobgen.HostHang, Rank: absentRank, At: 0.6}).Run()
}

func dumpsOf(job *jobgen.Job, recorder jobgen.Recorder) files {
	dumps := files{}
	for rank, data := range job.Dumps(recorder) {
		dumps[fmt.Sprint("trace_", rank)] = data
	}
	return dumps
}

const timeoutLog = `[rank0]:[E1225 22:25:07.0 ProcessGroupNCCL.cpp:689] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=8000) ran for 8044 milliseconds before timing out.
[rank0]:[E1225 22:25:07.0 ProcessGroupNCCL.cpp:2303] [PG ID 0 PG GUID 0(default_pg) Rank 0]  failure detected by watchdog at work sequence id: 5 PG status: last enqueued work: 7, last completed work: 4
[rank1]:[E1225 22:25:08.0 ProcessGroupNCCL.cpp:1914] [PG ID 0 PG GUID 0(default_pg) Rank 1] Received a dump signal. Last enqueued NCCL work: 7, last completed NCCL work: 4.
[rank2]:[E1225 22:25:08.0 ProcessGroupNCCL.cpp:1914] [PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal. Last enqueued NCCL work: 4, last completed NCCL work: 4.
`

func TestEverySourceHoweverItIsPacked(t *testing.T) {
	for source, loose := range map[Source]files{
		Records: recordsOf(t, stalledJob()),
		Dumps:   dumpsOf(stalledJob(), jobgen.Recorder{History: 2000}),
		Logs:    {"slurm-17.out": []byte("{'lr': [" + strings.Repeat("step 1 loss 2.3\r", 200_000) + "\n" + timeoutLog)},
	} {
		for name, packed := range map[string]files{
			"loose":          loose,
			"gz":             loose.each(".gz", gzipped),
			"tar":            {"run7.tar": loose.tarred()},
			"tar.gz":         {"run7.tar.gz": gzipped(loose.tarred())},
			"zip":            {"run7.zip": loose.zipped()},
			"zip of gz, tar": {"all": gzipped(files{"node1.zip": loose.each(".gz", gzipped).zipped()}.tarred())},
		} {
			found := packed.read(t)
			v, _ := found.Judge()
			assert.Equal(t, source, found.Source, name)
			assert.Equal(t, []int{absentRank}, culprits(v), "%s, %s", source, name)
			assert.Empty(t, found.Skipped, name)
		}
	}
}

func TestTextAsWindowsSavesIt(t *testing.T) {
	for _, loose := range []files{dumpsOf(stalledJob(), jobgen.Recorder{}), {"log.txt": []byte(strings.ReplaceAll(timeoutLog, "\n", "\r\n"))}} {
		for _, encode := range []func([]byte) ([]byte, error){
			unicode.UTF8BOM.NewEncoder().Bytes, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes,
		} {
			v, _ := loose.each("", func(data []byte) []byte { data, _ = encode(data); return data }).read(t).Judge()
			assert.Equal(t, []int{absentRank}, culprits(v))
		}
	}
}

func TestWhatIsSkippedBesideTheDumps(t *testing.T) {
	all := dumpsOf(stalledJob(), jobgen.Recorder{})
	var huge bytes.Buffer
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "data", Size: MaxUnpacked + 1}))
	nested := []byte("x")
	for range MaxNesting + 1 {
		nested = gzipped(nested)
	}
	// Were it decoded, this pickle would be called cut off.
	weights := append([]byte("\x80\x02]("), bytes.Repeat([]byte("K\x01"), torchdump.SniffSize)...)
	want := map[string]string{"notes": "the file is cut off"}
	for name, c := range map[string]struct {
		data   []byte
		reason string
	}{
		"weights.pkl":   {weights, errUnrelated.Error()},
		"checkpoint.pt": {files{"data.pkl": []byte("\x80\x02ctorch\nFloatStorage\n."), "data/0": weights[1:]}.zipped(), errUnrelated.Error()},
		"cut.tar.gz":    {gzipped(files{"notes": weights}.tarred())[:900], "the file is cut off"},
		"huge.tar":      {huge.Bytes(), "unpacks to more than 16 GiB"},
		"nested.gz":     {nested, "packed more than 5 times over"},
		"dumps.tar.xz":  {[]byte("\xfd7zXZ\x00"), "only tar, gzip and zip are read; unpack it first"},
		"job.log":       {[]byte(timeoutLog), "other files say more; name this kind alone to have it diagnosed"},
	} {
		all[name], want[name] = c.data, c.reason
	}
	found, got := all.read(t), map[string]string{}
	for _, skipped := range found.Skipped {
		got[filepath.Base(skipped.File)] = skipped.Reason
	}
	assert.Equal(t, want, got)
	v, _ := found.Judge()
	assert.Equal(t, []int{absentRank}, culprits(v))
}
