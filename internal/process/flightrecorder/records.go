package flightrecorder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// maxLeftovers bounds what a job that restarts for ever leaves on a host.
	maxLeftovers = 1024
	// inUse is far longer than a running process leaves its record unwritten.
	inUse = 10 * time.Minute
)

// Record is a snapshot, and the file that it came from.
type Record struct {
	Path     string
	Snapshot *snapshot.Snapshot
}

// Current returns the records under root whose process may still be running on this host. It reads
// only those that are recent or whose pid exists, since thousands may be left from other jobs.
func Current(root folder.Root) ([]*snapshot.Snapshot, error) {
	dirs, err := hostFolders(root)
	found := make([][]*snapshot.Snapshot, len(dirs))
	var readers errgroup.Group
	readers.SetLimit(8)
	for i, dir := range dirs {
		readers.Go(func() error {
			for _, entry := range recordFiles(dir) {
				if !mayBeCurrent(entry) {
					continue
				}
				if snap, err := Read(filepath.Join(dir, entry.Name())); err == nil {
					found[i] = append(found[i], snap)
				}
			}
			return nil
		})
	}
	_ = readers.Wait()
	return slices.Concat(found...), err
}

func mayBeCurrent(entry fs.DirEntry) bool {
	info, err := entry.Info()
	if err != nil || time.Since(info.ModTime()) < time.Minute {
		return err == nil
	}
	// A stopped process writes nothing.
	var pid int
	_, name, _ := strings.Cut(entry.Name(), "pid")
	if _, err := fmt.Sscanf(name, "%d.", &pid); err != nil {
		return true
	}
	return !errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}

func hostFolders(root folder.Root) ([]string, error) {
	if root.Path == "" {
		return nil, nil
	}
	jobs, err := root.Jobs()
	host, _ := os.Hostname()
	for i, job := range jobs {
		jobs[i] = filepath.Join(root.Path, job, folder.SafeName(host))
	}
	return jobs, err
}

func recordFiles(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !strings.HasSuffix(entry.Name(), Extension) })
}

func readFolder(dir string) []Record {
	var records []Record
	for _, entry := range recordFiles(dir) {
		path := filepath.Join(dir, entry.Name())
		if snap, err := Read(path); err == nil {
			records = append(records, Record{path, snap})
		}
	}
	return records
}

// Remove deletes a record, and the host's and the job's folder if that empties them.
func Remove(path string) {
	if err := os.Remove(path); err == nil || errors.Is(err, fs.ErrNotExist) {
		removeIfEmpty(filepath.Dir(path))
	}
}

func removeIfEmpty(hostFolder string) {
	if os.Remove(hostFolder) == nil {
		_ = os.Remove(filepath.Dir(hostFolder))
	}
}

// Sweep deletes this host's records past folder.Retention, and the oldest past maxLeftovers.
func Sweep(ctx context.Context, root folder.Root) {
	type leftover struct {
		path    string
		written time.Time
	}
	var leftovers []leftover
	dirs, _ := hostFolders(root)
	for _, dir := range dirs {
		if ctx.Err() != nil {
			return
		}
		for _, entry := range recordFiles(dir) {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > inUse {
				leftovers = append(leftovers, leftover{filepath.Join(dir, entry.Name()), info.ModTime()})
			}
		}
	}
	slices.SortFunc(leftovers, func(a, b leftover) int { return b.written.Compare(a.written) })
	for i, old := range leftovers {
		if ctx.Err() != nil || i < maxLeftovers && time.Since(old.written) < folder.Retention {
			continue
		}
		if snap, err := Read(old.path); err != nil || Probe(snap.Process) != membership.Stopped {
			Remove(old.path)
		}
	}
}
