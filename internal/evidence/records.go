package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// runsListed bounds the runs that the message about mixed runs lists.
const runsListed = 20

func (e *Evidence) takeRecords(files []*file, nth int) error {
	now, full := time.Now(), map[string]error{}
	byAttempt := map[[2]string][]*membership.Member{}
	for _, f := range newestOfEach(files) {
		m := f.member()
		// The writer's clock may be a little behind.
		if m.Heard = membership.IsFresh(m.Snapshot, now.Add(-5*time.Second)); !m.Heard && m.State == snapshot.Running {
			dir := filepath.Dir(f.path)
			if _, asked := full[dir]; !asked {
				full[dir] = folder.Full(dir)
			}
			if full[dir] != nil {
				m.Mute("the disk is full: " + full[dir].Error())
			} else if m.Presence == membership.Alive {
				m.Excuse = "the process runs, and its record is no longer written"
			}
		}
		key := [2]string{m.Job, m.Attempt}
		byAttempt[key] = append(byAttempt[key], m)
	}
	var runs []membership.Run
	for _, members := range byAttempt {
		runs = append(runs, membership.Recorded(members)...)
	}
	run, err := chooseRun(runs, nth)
	e.Inputs = run.Inputs()
	return err
}

// member rereads the record of a process that seems to have died, since it may have ended in good order after the first read.
func (f *file) member() *membership.Member {
	m := &membership.Member{Snapshot: f.record, Presence: flightrecorder.Probe(f.record.Process)}
	if f.onDisk && m.Presence == membership.Gone && m.State == snapshot.Running {
		if err := f.readRecordOnDisk(); err == nil {
			m.Snapshot = f.record
		} else if errors.Is(err, fs.ErrNotExist) {
			m.Presence = membership.Alive // a clean run removes its records
		}
	}
	return m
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
func chooseRun(runs []membership.Run, nth int) (membership.Run, error) {
	slices.SortFunc(runs, func(a, b membership.Run) int {
		older, newer := a.Members[0].Process, b.Members[0].Process
		return cmp.Or(cmp.Compare(newer.StartedAt, older.StartedAt), cmp.Compare(newer.ID, older.ID))
	})
	if nth == 0 && len(runs) > 1 {
		message := fmt.Sprintf("the records of %d runs are mixed; choose one with --run N:", len(runs))
		for i, run := range runs[:min(len(runs), runsListed)] {
			first := run.Members[0]
			message += fmt.Sprintf("\n  %d: job %q, attempt %q, started %s, %d of its processes", i+1, first.Job, first.Attempt,
				time.UnixMilli(first.Process.StartedAt).Format(time.DateTime), len(run.Members))
		}
		return membership.Run{}, errors.New(message)
	}
	if nth < 0 || nth > len(runs) {
		return membership.Run{}, fmt.Errorf("--run %d: the runs in these records are numbered 1 to %d", nth, len(runs))
	}
	return runs[max(nth, 1)-1], nil
}

// newestOfEach keeps one snapshot of a process that is both in its own record and in a store.
func newestOfEach(files []*file) map[string]*file {
	newest := map[string]*file{}
	for _, f := range files {
		r, known := f.record, newest[f.record.Process.ID]
		if known == nil || cmp.Or(cmp.Compare(r.Serial, known.record.Serial), cmp.Compare(r.TakenAt, known.record.TakenAt)) > 0 {
			newest[r.Process.ID] = f
		}
	}
	return newest
}
