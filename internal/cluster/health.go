package cluster

import (
	"time"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store/folder"
)

// OnThisHost describes the watched processes that exist now, from their records alone.
// An empty job matches any.
func OnThisHost(root folder.Root, job string) ([]ProcessStatus, error) {
	records, err := flightrecorder.List(root)
	now := time.Now()
	processes := []ProcessStatus{}
	for _, record := range records {
		e := &Entry{Snapshot: *record.Snapshot, written: time.UnixMilli(record.Snapshot.TakenAt)}
		liveness, live := livenessAt(e, now)
		// A process in another container of the pod shows only by keeping its record fresh.
		fresh := e.presence() == flightrecorder.Elsewhere && now.Sub(e.written) < overdue(&e.Snapshot)
		if (live || fresh) && e.State != snapshot.Exited && (job == "" || job == e.Job) {
			processes = append(processes, processStatus(e, liveness, max(0, now.Sub(e.written))))
		}
	}
	return processes, err
}
