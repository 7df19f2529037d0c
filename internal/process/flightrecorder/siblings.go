package flightrecorder

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func (r *Recorder) hasFolder() bool { return r.path != "" && r.root.Check(r.folders[0]) == nil }

// Sibling returns the snapshot of another process of this job on this host, or nil.
func (r *Recorder) Sibling(process snapshot.Process) *snapshot.Snapshot {
	if !r.hasFolder() {
		return nil
	}
	return readSibling(filepath.Join(filepath.Dir(r.path), fileName(process)))
}

// Siblings returns the snapshots of all of this job's processes on this host, this one included.
func (r *Recorder) Siblings() (snapshots []*snapshot.Snapshot) {
	if r.hasFolder() {
		for _, record := range readFolder(filepath.Dir(r.path)) {
			snapshots = append(snapshots, record.Snapshot)
		}
	}
	return snapshots
}

// readSibling gives a record's times as the host's clock now has them: it may have been set since.
func readSibling(path string) *snapshot.Snapshot {
	snap, _ := Read(path)
	if snap != nil && snap.UptimeMs > 0 && snap.Process.PIDSpace == pidSpace() {
		if takenAt := time.Now().Add(-uptime()).UnixMilli() + snap.UptimeMs; max(takenAt-snap.TakenAt, snap.TakenAt-takenAt) > 1000 {
			snap.MoveTo(takenAt)
		}
	}
	return snap
}

// Departed returns the last snapshots of the siblings that have died without a word
// since the last call.
func (r *Recorder) Departed() []*snapshot.Snapshot {
	if !r.hasFolder() {
		return nil
	}
	r.searching.Lock()
	defer r.searching.Unlock()
	var departed []*snapshot.Snapshot
	for _, entry := range recordFiles(filepath.Dir(r.path)) {
		path := filepath.Join(filepath.Dir(r.path), entry.Name())
		if _, known := r.siblings[path]; !known {
			if snap, err := Read(path); err == nil {
				process := snap.Process
				r.siblings[path] = &process
			}
		}
		if process := r.siblings[path]; process != nil && Probe(*process) == membership.Gone {
			r.siblings[path] = nil
			if last := readSibling(path); last != nil && last.State == snapshot.Running {
				departed = append(departed, last)
			}
		}
	}
	return departed
}

// Retire is for a process that has written a clean exit. The last one out removes the
// records of clean exits, unless some process of its run has failed, or they are evidence.
func (r *Recorder) Retire(own *snapshot.Snapshot, areEvidence func([]*snapshot.Snapshot) bool) {
	if !r.hasFolder() {
		return
	}
	records := readFolder(filepath.Dir(r.path))
	snapshots := make([]*snapshot.Snapshot, len(records))
	for i, record := range records {
		snapshots[i] = record.Snapshot
	}
	if slices.ContainsFunc(snapshots, func(sibling *snapshot.Snapshot) bool { return needsRecords(sibling, own) }) || areEvidence(snapshots) {
		return
	}
	for _, record := range records {
		if record.Snapshot.ExitedCleanly() {
			Remove(record.Path)
		}
	}
}

func needsRecords(sibling, own *snapshot.Snapshot) bool {
	if sibling.ExitedCleanly() {
		return false
	}
	presence := Probe(sibling.Process)
	return sibling.TakenAt >= own.Process.StartedAt || sibling.State == snapshot.Running && (presence == membership.Alive || presence == membership.Stopped)
}

// JobFolder holds the job's records on this host. It is empty if none has been written, and never waits for the disk.
func (r *Recorder) JobFolder() string {
	if !r.written.Load() {
		return ""
	}
	return filepath.Dir(filepath.Dir(r.path))
}
