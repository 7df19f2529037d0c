package flightrecorder

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store/folder"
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

// List returns the readable records that this host has written under root.
func List(root folder.Root) ([]Record, error) {
	dirs, err := hostFolders(root)
	var records []Record
	for _, dir := range dirs {
		records = append(records, readFolder(dir)...)
	}
	return records, err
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
func Sweep(root folder.Root) {
	type leftover struct {
		path    string
		written time.Time
	}
	var leftovers []leftover
	dirs, _ := hostFolders(root)
	for _, dir := range dirs {
		for _, entry := range recordFiles(dir) {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > inUse {
				leftovers = append(leftovers, leftover{filepath.Join(dir, entry.Name()), info.ModTime()})
			}
		}
	}
	slices.SortFunc(leftovers, func(a, b leftover) int { return b.written.Compare(a.written) })
	for i, old := range leftovers {
		if i < maxLeftovers && time.Since(old.written) < folder.Retention {
			continue
		}
		if snap, err := Read(old.path); err != nil || Probe(snap.Process) != Stopped {
			Remove(old.path)
		}
	}
}
