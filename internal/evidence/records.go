package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store/folder"
)

// runsListed bounds the runs that the message about mixed runs lists.
const runsListed = 20

// recordedRun is the processes of one start of a job, the earliest first.
type recordedRun struct {
	records []*snapshot.Snapshot
	byRank  map[int]*snapshot.Snapshot
}

func (e *Evidence) takeRecords(files []*file, nth int) error {
	records, folders := make([]*snapshot.Snapshot, len(files)), map[*snapshot.Snapshot]string{}
	for i, f := range files {
		records[i], folders[f.record] = f.record, filepath.Dir(f.path)
	}
	records, err := chooseRun(records, nth)
	full := map[string]error{}
	for _, record := range records {
		liveness, stale := recordLiveness(record)
		if dir := folders[record]; stale && record.State == snapshot.Running {
			if _, asked := full[dir]; !asked {
				full[dir] = folder.Full(dir)
			}
			if full[dir] != nil {
				record.Mute("the disk is full: " + full[dir].Error())
			} else if liveness == diagnose.Alive {
				record.Mute("the process runs, and its record is no longer written")
			}
		}
		e.Inputs = append(e.Inputs, diagnose.Input{Snapshot: record, Liveness: liveness})
	}
	return err
}

// explainAbsenceByFullDisk makes a verdict possible where there are no records, and the reason is plain.
func (e *Evidence) explainAbsenceByFullDisk(paths []string) {
	for _, path := range paths {
		if err := folder.Full(path); err != nil {
			e.Source, e.notes = Records, append(e.notes, "the disk is full: "+err.Error())
		}
	}
}

// chooseRun returns the only run, or the nth newest.
func chooseRun(records []*snapshot.Snapshot, nth int) ([]*snapshot.Snapshot, error) {
	runs := splitRuns(newestOfEach(records))
	if nth == 0 && len(runs) > 1 {
		message := fmt.Sprintf("the records of %d runs are mixed; choose one with --run N:", len(runs))
		for i, run := range runs[:min(len(runs), runsListed)] {
			first := run.records[0]
			message += fmt.Sprintf("\n  %d: job %q, attempt %q, started %s, %d of its processes", i+1, first.Job, first.Attempt,
				time.UnixMilli(first.Process.StartedAt).Format(time.DateTime), len(run.records))
		}
		return nil, errors.New(message)
	}
	if nth < 0 || nth > len(runs) {
		return nil, fmt.Errorf("--run %d: the runs in these records are numbered 1 to %d", nth, len(runs))
	}
	return runs[max(nth, 1)-1].records, nil
}

// newestOfEach keeps one snapshot of a process that is both in its own record and in a store.
func newestOfEach(records []*snapshot.Snapshot) []*snapshot.Snapshot {
	newest := map[string]*snapshot.Snapshot{}
	for _, r := range records {
		if known := newest[r.Process.ID]; known == nil || cmp.Or(cmp.Compare(r.Serial, known.Serial), cmp.Compare(r.TakenAt, known.TakenAt)) > 0 {
			newest[r.Process.ID] = r
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b *snapshot.Snapshot) int {
		return cmp.Or(cmp.Compare(a.Process.StartedAt, b.Process.StartedAt), cmp.Compare(a.Process.ID, b.Process.ID))
	})
}

// splitRuns returns the newest run first. A job that is started again may keep its name and
// attempt; then a rank turns up in a new process after its old one has ended.
func splitRuns(records []*snapshot.Snapshot) []*recordedRun {
	var runs []*recordedRun
	current := map[[2]string]*recordedRun{}
	for _, r := range records {
		key := [2]string{r.Job, r.Attempt}
		run := current[key]
		if run == nil || restarts(run.byRank[r.Process.Rank], r) {
			run = &recordedRun{byRank: map[int]*snapshot.Snapshot{}}
			current[key], runs = run, append(runs, run)
		}
		run.records = append(run.records, r)
		if r.Process.Rank >= 0 && len(r.Groups) > 0 {
			run.byRank[r.Process.Rank] = r
		}
	}
	slices.Reverse(runs)
	return runs
}

func restarts(old, next *snapshot.Snapshot) bool {
	if old == nil || len(next.Groups) == 0 {
		return false
	}
	a, b := old.Process, next.Process
	sameProcess := a.Host == b.Host && a.PID == b.PID && a.StartTicks == b.StartTicks
	return !sameProcess && old.TakenAt <= b.StartedAt
}

// recordLiveness asks the kernel about a process on this host, and otherwise goes by whether
// its record is still being written.
func recordLiveness(r *snapshot.Snapshot) (liveness diagnose.Liveness, stale bool) {
	const missedIntervals, clockSlackMs = 3, 5000
	stale = time.Now().UnixMilli()-r.TakenAt >= missedIntervals*r.IntervalMs+clockSlackMs
	switch presence := flightrecorder.Probe(r.Process); {
	case presence == flightrecorder.Stopped:
		return diagnose.Stopped, false
	case presence == flightrecorder.Gone:
		return diagnose.Dead, stale
	case presence == flightrecorder.Alive || !stale:
		return diagnose.Alive, stale
	}
	return diagnose.Silent, true
}
