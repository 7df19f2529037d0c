package torchdump

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/jobgen"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// exported returns the files of a small stalled job, by path.
func exported(t testing.TB, size int) map[string][]byte {
	t.Helper()
	var views []*snapshot.Snapshot
	for _, input := range jobgen.Stalled(size) {
		views = append(views, input.Snapshot)
	}
	dir := t.TempDir()
	count, err := Export(dir, views)
	require.NoError(t, err)
	require.Equal(t, size, count)
	_, err = Export(dir, views)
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
	var dumps []*Dump
	for path, data := range exported(t, 32) {
		dump, err := Parse(path, data)
		require.NoError(t, err)
		dumps = append(dumps, dump)
	}
	job, err := Assemble(dumps)
	require.NoError(t, err)
	assert.Equal(t, []int{jobgen.StalledCulprit(32)}, named(diagnose.Diagnose(job.Inputs)))
}

func TestEveryCutIsAnError(t *testing.T) {
	text, err := json.Marshal(script(2, "0 all_reduce 7 scheduled"))
	require.NoError(t, err)
	files := exported(t, 2)
	files["json"] = text
	for _, data := range files {
		for length := 1; length < len(data); length++ {
			_, err := Parse("trace_0", data[:length])
			require.ErrorIs(t, err, errCutOff, "cut at %d", length)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"a pickle that names code": {"\x80\x02cbuiltins\nlen\n)R.", "more than plain data"},
		"a length past the end":    {"\x80\x02X\xff\xff\xff\xffabc.", "cut off"},
		"a key without a value":    {"\x80\x02}(Nu.", "damaged pickle"},
		"deep marks":               {"\x80\x02" + strings.Repeat("](", 100) + ".", "nested deeper than 32"},
		"deep appends":             {"\x80\x02" + strings.Repeat("]", 100) + strings.Repeat("a", 99) + ".", "nested deeper than 32"},
		"deep tuples":              {"\x80\x02N" + strings.Repeat("\x85", 100) + ".", "nested deeper than 32"},
		"deep JSON":                {`{"entries":` + strings.Repeat("[", 100), "nested deeper than 32"},
		"too many entries":         {`{"entries":[` + strings.Repeat("0,", 3*MaxEntries) + "0]}", "more than 1048576 entries"},
		"another pickle":           {"\x80\x02]K\x01a.", "not a Flight Recorder dump"},
		"other JSON":               {`{"entries": "a log"}`, "not a Flight Recorder dump"},
		"a log":                    {"step 1 loss 2.3\n", "not a Flight Recorder dump"},
		"an entry without a group": {`{"pg_config": {}, "entries": [{"profiling_name": "nccl:all_reduce"}]}`, "entry 0 lacks"},
		"a word for a number":      {`{"pg_config": {}, "entries": [{"record_id": "seven"}]}`, "is not a number"},
	} {
		_, err := Parse("trace_0", []byte(c.data))
		assert.ErrorContains(t, err, c.want, name)
	}
}

// FuzzParse takes two ranks' files all the way to a verdict.
func FuzzParse(f *testing.F) {
	for _, data := range exported(f, 2) {
		f.Add(data, data)
	}
	a, _ := json.Marshal(script(2, "0 all_reduce 6 completed", "0 send~0->1 4 scheduled", "0 coalesced 4 scheduled"))
	b, _ := json.Marshal(with(script(2, "0 recv~1<-0 4 started", "1 gloo:barrier 7 scheduled+retired"), "pg_status", status("0", 4)))
	f.Add(a, append(bytes.Clone(byteOrderMark), b...))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var dumps []*Dump
		for name, data := range map[string][]byte{"trace_0": first, "trace_1": second} {
			if dump, err := Parse(name, data); err == nil {
				dumps = append(dumps, dump)
			}
		}
		if job, err := Assemble(dumps); err == nil {
			v, _ := diagnose.Explain(job.Inputs)
			assert.Subset(t, []int{0, 1}, named(v))
		}
	})
}
