package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/torchdump"
)

const (
	maxEvidenceFiles = 200_000
	// maxReaders bounds the dumps that are in memory at once.
	maxReaders = 16
	sniffBytes = 512
	// quietRead is how long a read may take before it shows its progress.
	quietRead = 500 * time.Millisecond
)

var errUnrelated = errors.New("not a record or a dump")

// evidence is the content of the files.
type evidence struct {
	records   []*snapshot.Snapshot
	dumps     []*torchdump.Dump
	dumpPaths []string
	// skipped are files that should have helped; unrelated are logs and the like.
	skipped, unrelated []torchdump.Skipped
}

func (e *evidence) skip(path, reason string) {
	e.skipped = append(e.skipped, torchdump.Skipped{File: path, Reason: reason})
}

func (e *evidence) allSkipped() []torchdump.Skipped {
	return append(append([]torchdump.Skipped{}, e.skipped...), e.unrelated...)
}

type evidenceFile struct {
	path   string
	record *snapshot.Snapshot
	dump   *torchdump.Dump
	err    error
}

func readEvidence(paths []string, stderr io.Writer) (*evidence, error) {
	files, err := listFiles(paths)
	if err != nil {
		return nil, err
	}
	// Nearly all that a read allocates is garbage at once. Collecting it less often halves the time.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	advance, finish := readProgress(len(files), stderr)
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	for _, file := range files {
		readers.Go(func() error {
			if file.err == nil {
				file.err = file.read()
			}
			return advance()
		})
	}
	_ = errors.Join(readers.Wait(), finish()) // only drawing the bar can fail

	found := &evidence{}
	for _, file := range files {
		switch {
		case errors.Is(file.err, errUnrelated) || errors.Is(file.err, torchdump.ErrNotADump):
			found.unrelated = append(found.unrelated, torchdump.Skipped{File: file.path, Reason: errUnrelated.Error()})
		case file.err != nil:
			if pathErr, ok := errors.AsType[*fs.PathError](file.err); ok {
				file.err = pathErr.Err
			}
			found.skip(file.path, file.err.Error())
		case file.record != nil:
			found.records = append(found.records, file.record)
		default:
			found.dumps, found.dumpPaths = append(found.dumps, file.dump), append(found.dumpPaths, file.path)
		}
	}
	return found, nil
}

// listFiles walks the folders. It follows links, entering each folder once.
func listFiles(paths []string) ([]*evidenceFile, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
	}
	var files []*evidenceFile
	entered := map[string]bool{}
	for queue := slices.Clone(paths); len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			var inside []string
			if inside, err = enter(path, entered); err == nil {
				if queue = append(queue, inside...); len(queue)+len(files) > maxEvidenceFiles {
					return nil, fmt.Errorf("more than %d files; name a smaller folder", maxEvidenceFiles)
				}
				continue
			}
		case err == nil && !info.Mode().IsRegular():
			err = errUnrelated // such as the pipe through which PyTorch is asked for a dump
		}
		files = append(files, &evidenceFile{path: path, err: err})
	}
	return files, nil
}

func enter(dir string, entered map[string]bool) ([]string, error) {
	target, err := filepath.EvalSymlinks(dir)
	if err != nil || entered[target] {
		return nil, err
	}
	entered[target] = true
	entries, err := os.ReadDir(dir)
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(dir, entry.Name())
	}
	return paths, err
}

func (f *evidenceFile) read() error {
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	load := func(size int64) ([]byte, error) {
		data := make([]byte, size)
		count, err := file.ReadAt(data, 0)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return data[:count], err
	}
	data, err := load(sniffBytes)
	switch {
	case err != nil:
		return err
	case len(data) == 0:
		return errors.New("the file is empty")
	case flightrecorder.Sniff(data):
		// The record of a live process is reread if it was caught in the middle of a write.
		target, err := filepath.EvalSymlinks(f.path)
		if err == nil {
			f.record, err = flightrecorder.Read(target)
		}
		return err
	case !torchdump.Sniff(data):
		return errUnrelated
	case info.Size() > torchdump.MaxFileSize:
		return fmt.Errorf("larger than %d MiB", torchdump.MaxFileSize>>20)
	}
	if data, err = load(info.Size()); err == nil {
		f.dump, err = torchdump.Parse(f.path, data)
	}
	return err
}

// readProgress draws a bar on a terminal, once the read has proved long.
func readProgress(total int, stderr io.Writer) (advance, finish func() error) {
	if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) || total == 0 {
		nothing := func() error { return nil }
		return nothing, nothing
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(lateWriter{stderr, time.Now().Add(quietRead)}),
		progressbar.OptionSetDescription("reading"), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return func() error { return bar.Add(1) }, bar.Finish
}

// lateWriter drops what is written before a given time.
type lateWriter struct {
	out  io.Writer
	from time.Time
}

func (w lateWriter) Write(data []byte) (int, error) {
	if time.Now().Before(w.from) {
		return len(data), nil
	}
	return w.out.Write(data)
}
