// Package evidence reads what a job has left behind, as people hand it over: collwatch's records,
// PyTorch's dumps, a plain log or NCCL's RAS report, in folders, archives and pipes.
package evidence

import (
	"errors"
	"io"
	"io/fs"
	"runtime"
	"runtime/debug"

	"golang.org/x/sync/errgroup"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/inspected"
	"github.com/collwatch/collwatch/internal/evidence/ras"
	"github.com/collwatch/collwatch/internal/evidence/torchdump/infer"
	"github.com/collwatch/collwatch/internal/evidence/torchlog"
)

// maxReaders bounds the files that are in memory at once.
const maxReaders = 16

// Source is a kind of evidence. The values are part of the JSON output.
type Source string

// The sources. Of several, only the first is used: it says the most.
const (
	Records     Source = "collwatch"
	Inspections Source = "inspect"
	Dumps       Source = "pytorch"
	Logs        Source = "log"
	Reports     Source = "ras"
)

// Evidence is what the files say of one run. It has no Source if none could be used.
type Evidence struct {
	Source Source
	Inputs []diagnose.Input
	// Skipped has first the files that should have helped, and then the unrelated ones.
	Skipped []Skipped

	// notes say what the reader of a verdict should know about the files.
	notes   []string
	untimed bool
	hang    *torchlog.Hang
	report  *ras.Report
	seen    *inspected.Job
}

// Judge adds to the verdict's words what is particular to the files. It adds no culprit or suspect, and drops none.
func (e *Evidence) Judge() (diagnose.Verdict, report.Picture) {
	found := diagnose.Explain(e.Inputs)
	verdict, picture := report.Verdict(found), report.Draw(found)
	verdict.Evidence = append(verdict.Evidence, e.notes...)
	if e.untimed && verdict.Kind == diagnose.Transport {
		verdict.Advice = append(verdict.Advice, "These dumps cannot show a GPU stuck before the operation, which looks the same: rerun with TORCH_NCCL_ENABLE_TIMING=1.")
	}
	if e.hang != nil {
		addLogsWords(&verdict, e.hang)
	} else if e.report != nil {
		addReportsWords(&verdict, e.report)
	} else if e.seen != nil {
		e.seen.AddWords(&verdict)
	}
	return verdict, picture
}

// Skipped is a file that was left out.
type Skipped struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

// Options may be left zero.
type Options struct {
	// Run chooses the Nth newest of several runs in collwatch's records.
	Run int
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Progress is told how many files there are. What it returns is called after each, from any goroutine.
	Progress func(files int) (advance func())
}

// Read reads files, pipes, and folders to any depth.
func Read(paths []string, options Options) (*Evidence, error) {
	listed, err := listFiles(paths, options.Stdin)
	if err != nil {
		return nil, err
	}
	e := &Evidence{Skipped: []Skipped{}}
	var unrelated []Skipped
	bySource := map[Source][]*file{}
	for _, f := range readAll(listed, options.Progress) {
		if pathErr, ok := errors.AsType[*fs.PathError](f.err); ok {
			f.err = pathErr.Err
		}
		switch {
		case errors.Is(f.err, errUnrelated):
			unrelated = append(unrelated, Skipped{f.path, f.err.Error()})
		case f.err != nil:
			e.skip(f.path, f.err.Error())
		default:
			bySource[f.source] = append(bySource[f.source], f)
		}
	}
	for _, source := range []Source{Records, Inspections, Dumps, Logs, Reports} {
		if err := e.take(source, bySource, options.Run); err != nil {
			return nil, err
		}
	}
	if e.Source == "" {
		e.explainAbsenceByFullDisk(paths)
	}
	e.Skipped = append(e.Skipped, unrelated...)
	return e, nil
}

func readAll(listed []*file, progress func(int) func()) (files []*file) {
	// Nearly all that a read allocates is garbage at once. Collecting it less often saves a third of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	advance := func() {}
	if progress != nil && len(listed) > 0 {
		advance = progress(len(listed))
	}
	contents := make([][]*file, len(listed))
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	for i, f := range listed {
		readers.Go(func() error {
			contents[i] = readFile(f)
			advance()
			return nil
		})
	}
	_ = readers.Wait() // each file keeps its own error
	for _, content := range contents {
		files = append(files, content...)
	}
	return files
}

func (e *Evidence) skip(path, reason string) { e.Skipped = append(e.Skipped, Skipped{path, reason}) }

func (e *Evidence) take(source Source, bySource map[Source][]*file, run int) (err error) {
	files := bySource[source]
	switch {
	case len(files) == 0:
		return nil
	case e.Source != "":
		for _, f := range files {
			e.skip(f.path, "other files say more; name this kind alone to have it diagnosed")
		}
		return nil
	case source == Records:
		err = e.takeRecords(files, run)
	case run != 0:
		return errors.New("--run chooses among collwatch's records; otherwise, name the files of one run")
	case source == Inspections:
		err = e.takeInspections(files)
	case source == Dumps:
		err = e.takeDumps(files)
	case source == Logs:
		e.takeLogs(files, bySource[Reports])
	default:
		e.takeReports(files)
	}
	if len(e.Inputs) > 0 {
		e.Source = source
	}
	return err
}

func (e *Evidence) takeDumps(files []*file) error {
	dumps := make([]*infer.Digest, len(files))
	for i, f := range files {
		dumps[i] = f.dump
	}
	job, err := infer.Assemble(dumps)
	if err != nil {
		return err
	}
	for _, s := range job.Skipped {
		e.skip(s.Path, s.Reason)
	}
	e.Inputs, e.notes, e.untimed = job.Inputs, job.Notes, job.Untimed
	return nil
}
