package handoff

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// A program that gives up on a wait kills its ranks with no notice. So each keeps in the run's folder all that
// `collwatch run` needs to hand off in its place.
const (
	// workersFolder has a snapshot.Process for each watched process.
	workersFolder = "workers"
	// standingFolder has an Ending for each process that is stalled under a verdict.
	standingFolder = "standing"

	// RenewEvery is how often a stalled process writes its Ending again.
	RenewEvery = 15 * time.Second
	// StandsFor leaves a launcher the time to kill the other ranks, after the last renewal.
	StandsFor = 90 * time.Second
)

func (w Writer) ownFile(folder string) string {
	self := flightrecorder.Identify(os.Getpid())
	return filepath.Join(w.Getenv(RunDirVariable), folder, fmt.Sprintf("%s-%d.json", self.PIDSpace, self.PID))
}

func (w Writer) keep(folder string, value any) {
	path := w.ownFile(folder)
	content, _ := json.Marshal(value)
	_ = os.Mkdir(filepath.Dir(path), 0o700)
	_ = replace(path, content)
}

// IsUnderRun reports whether there is a `collwatch run` to tell.
func (w Writer) IsUnderRun() bool { return w.Getenv(RunDirVariable) != "" }

// Stand says that this process is stalled, and why.
func (w Writer) Stand(e Ending) {
	e.Process = flightrecorder.Identify(os.Getpid())
	w.keep(standingFolder, e)
}

// Clear says that it has got over that.
func (w Writer) Clear() { _ = os.Remove(w.ownFile(standingFolder)) }

type file[T any] struct {
	path    string
	written time.Time
	content T
}

func readAll[T any](run, folder string) (files []file[T]) {
	entries, _ := os.ReadDir(filepath.Join(run, folder))
	for _, entry := range entries {
		f := file[T]{path: filepath.Join(run, folder, entry.Name())}
		content, _ := os.ReadFile(f.path)
		if info, err := entry.Info(); err == nil && filepath.Ext(f.path) == ".json" && json.Unmarshal(content, &f.content) == nil {
			f.written = info.ModTime()
			files = append(files, f)
		}
	}
	return files
}

// forgetTheDead is for a new attempt.
func forgetTheDead(run string) {
	for _, f := range readAll[Ending](run, standingFolder) {
		if flightrecorder.Probe(f.content.Process) == membership.Gone {
			_ = os.Remove(f.path)
		}
	}
}

// Standing returns the verdict under which a run's processes are stalled or have lately died, and those processes.
// It takes the oldest, since the later ones may be about the first deaths.
func Standing(run string) (ending *Ending, stalled []snapshot.Process) {
	var oldest time.Time
	prints := false
	for _, f := range readAll[Ending](run, standingFolder) {
		if time.Since(f.written) > StandsFor {
			continue
		}
		if ending == nil || f.written.Before(oldest) {
			ending, oldest = &f.content, f.written
		}
		stalled, prints = append(stalled, f.content.Process), prints || f.content.Prints
	}
	if ending != nil {
		ending.Prints = prints
	}
	return ending, stalled
}

// Workers returns the processes that have been watched in a run.
func Workers(run string) (workers []snapshot.Process) {
	for _, f := range readAll[snapshot.Process](run, workersFolder) {
		workers = append(workers, f.content)
	}
	return workers
}
