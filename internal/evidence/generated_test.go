package evidence

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

// recordsOf returns what a job leaves behind when collwatch has ended it.
func recordsOf(t *testing.T, job *jobgen.Job) files {
	t.Helper()
	records := files{}
	for _, view := range job.Ended() {
		payload, err := json.Marshal(view)
		require.NoError(t, err)
		records[view.Process.ID+flightrecorder.Extension] = flightrecorder.Frame(view.Serial, payload)
	}
	return records
}

func TestTheVerdictAfterwardsIsTheLiveOne(t *testing.T) {
	// On another host, a process that was killed cannot be told from one that is stopped.
	blurred := func(kind diagnose.Kind) diagnose.Kind {
		if kind == diagnose.DeadRank {
			return diagnose.SilentRank
		}
		return kind
	}
	for seed := range uint64(300) {
		job := jobgen.Varied(seed)
		if !job.Hangs() {
			continue
		}
		live := report.Verdict(diagnose.Diagnose(job.Inputs()))
		afterwards, _ := files{"records.tar": recordsOf(t, job).tarred()}.read(t).Judge()
		both := report.Text(live) + "\n" + report.Text(afterwards)
		assert.Equal(t, blurred(live.Kind), afterwards.Kind, "seed %d\n%s", seed, both)
		assert.Equal(t, culprits(live), culprits(afterwards), "seed %d\n%s", seed, both)
	}
}

func TestGeneratedDumpsOnDiskNameNoInnocentRank(t *testing.T) {
	for seed := range uint64(100) {
		job := jobgen.Random(seed)
		v, _ := dumpsOf(job, jobgen.RandomRecorder(seed)).read(t).Judge()
		assert.Empty(t, job.Innocents(v), "seed %d\n%s", seed, report.Text(v))
	}
}
