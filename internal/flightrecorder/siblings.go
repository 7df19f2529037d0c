package flightrecorder

import (
	"path/filepath"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func (r *Recorder) hasFolder() bool { return r.path != "" && r.root.Check(r.folders[0]) == nil }

// Sibling returns the snapshot of another process of this job on this host, or nil.
func (r *Recorder) Sibling(process snapshot.Process) *snapshot.Snapshot {
	if !r.hasFolder() {
		return nil
	}
	snap, _ := Read(filepath.Join(filepath.Dir(r.path), fileName(process)))
	return snap
}

// Departed returns the last snapshots of the siblings that have died without a word
// since the last call. One goroutine at a time may call it.
func (r *Recorder) Departed() []*snapshot.Snapshot {
	if !r.hasFolder() {
		return nil
	}
	var departed []*snapshot.Snapshot
	for _, entry := range recordFiles(filepath.Dir(r.path)) {
		path := filepath.Join(filepath.Dir(r.path), entry.Name())
		if _, known := r.siblings[path]; !known {
			if snap, err := Read(path); err == nil {
				process := snap.Process
				r.siblings[path] = &process
			}
		}
		if process := r.siblings[path]; process != nil && Probe(*process) == Gone {
			r.siblings[path] = nil
			if last, err := Read(path); err == nil && last.State == snapshot.Running {
				departed = append(departed, last)
			}
		}
	}
	return departed
}

// Retire is for a process that has written a clean exit. The last one out removes the
// records of clean exits, unless some process of its run has failed.
func (r *Recorder) Retire(own *snapshot.Snapshot) {
	if !r.hasFolder() {
		return
	}
	records := readFolder(filepath.Dir(r.path))
	if slices.ContainsFunc(records, func(record Record) bool { return needsRecords(record.Snapshot, own) }) {
		return
	}
	for _, record := range records {
		if ExitedCleanly(record.Snapshot) {
			Remove(record.Path)
		}
	}
}

func needsRecords(sibling, own *snapshot.Snapshot) bool {
	if ExitedCleanly(sibling) {
		return false
	}
	presence := Probe(sibling.Process)
	return sibling.TakenAt >= own.Process.StartedAt || sibling.State == snapshot.Running && (presence == Alive || presence == Stopped)
}

// ExitedCleanly reports whether a process left with nothing to look into.
func ExitedCleanly(snap *snapshot.Snapshot) bool {
	return snap.State == snapshot.Exited && snap.Stall == nil && len(snap.Faults) == 0
}
