package flightrecorder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Root is where records are kept: COLLWATCH_RECORD_DIR, or a folder under TMPDIR.
// Its Path is empty when the setting is "off".
func Root(getenv func(string) string) (folder.Root, error) {
	setting := settings.Unquote(getenv("COLLWATCH_RECORD_DIR"))
	switch {
	case setting == "":
		return folder.Default(getenv, "records"), nil
	case settings.IsOff(setting):
		return folder.Root{}, nil
	}
	root, err := folder.Chosen(setting)
	if err != nil {
		return root, fmt.Errorf("COLLWATCH_RECORD_DIR: %w", err)
	}
	return root, nil
}

// Recorder keeps the record of one process. It touches the disk from its first Write on.
type Recorder struct {
	root    folder.Root
	folders []string
	path    string
	// siblings holds, by path, those that Departed still watches; nil for those it is done with.
	siblings  map[string]*snapshot.Process
	searching sync.Mutex
	written   atomic.Bool

	mu     sync.Mutex
	file   *os.File
	writer writer
	closed bool
}

// New prepares the record of process. A root with no path gives a recorder that does nothing.
func New(root folder.Root, jobKey string, process snapshot.Process) *Recorder {
	if root.Path == "" {
		return &Recorder{closed: true}
	}
	// A folder for each host keeps listings short where the root is shared.
	folders := []string{jobKey, folder.SafeName(process.Host)}
	path := filepath.Join(root.Path, folders[0], folders[1], fileName(process))
	return &Recorder{root: root, folders: folders, path: path, siblings: map[string]*snapshot.Process{}}
}

func fileName(process snapshot.Process) string {
	name := fmt.Sprintf("pid%d.%s%s", process.PID, folder.SafeName(process.ID), Extension)
	if process.Rank == snapshot.Unknown {
		return name
	}
	return fmt.Sprintf("rank%d.%s", process.Rank, name)
}

// Write makes snap the record's snapshot, unless it holds a later one.
func (r *Recorder) Write(snap *snapshot.Snapshot) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || snap.Serial <= r.writer.newest.serial {
		return nil
	}
	own := *snap
	own.UptimeMs = max(0, uptime().Milliseconds()-(time.Now().UnixMilli()-own.TakenAt))
	payload, err := Encode(&own, &own)
	if err != nil {
		return err
	}
	if err := r.open(); err != nil {
		return err
	}
	r.written.Store(true)
	return r.writer.write(snap.Serial, payload)
}

func (r *Recorder) open() error {
	if r.file != nil {
		if _, err := r.file.Stat(); errors.Is(err, syscall.EBADF) { // the host has closed it
			_ = os.Remove(r.path)
		}
		// Cleaners of temporary files remove records from under long jobs.
		if _, err := os.Lstat(r.path); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		_ = r.file.Close()
		r.file = nil
	}
	return r.root.Inside(r.folders, func() (err error) {
		r.file, err = create(r.path)
		r.writer = writer{file: r.file}
		return err
	})
}

// Close ends the writing. The record stays.
func (r *Recorder) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		_ = r.file.Close()
	}
	r.file, r.closed = nil, true
}
