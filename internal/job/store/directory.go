package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/internal/job/store/folder"
)

// directory keeps each item in a file. It relies only on rename and link being atomic,
// which holds on NFS and Lustre, where locks often do not.
type directory struct{ root folder.Root }

func (d directory) path(table Table, name string) string {
	return filepath.Join(d.root.Path, table.Job, string(table.Kind), name)
}

// stage writes value to a hidden file on the table, and has place give it its name.
func (d directory) stage(table Table, value []byte, place func(staged string) error) error {
	write := func() error {
		staged := d.path(table, "."+rand.Text())
		err := os.WriteFile(staged, value, 0o600)
		if err == nil {
			err = place(staged)
		}
		if err != nil {
			_ = os.Remove(staged)
		}
		return err
	}
	err := d.root.Check(table.Job)
	if err == nil {
		err = write()
	}
	if isGone(err) {
		return d.root.Inside([]string{table.Job, string(table.Kind)}, write)
	}
	return err
}

func (d directory) JobKey(job, attempt string) string { return folder.UserJobKey(job, attempt) }

func (d directory) Put(_ context.Context, table Table, name string, value []byte) error {
	return d.stage(table, value, func(staged string) error { return os.Rename(staged, d.path(table, name)) })
}

func (d directory) Create(_ context.Context, table Table, name string, value []byte) (bool, error) {
	created := false
	err := d.stage(table, value, func(staged string) error {
		err := os.Link(staged, d.path(table, name))
		created = err == nil
		if errors.Is(err, fs.ErrExist) {
			// NFS also says so when it repeats a request that had succeeded.
			ours, _ := os.Stat(staged)
			theirs, _ := os.Stat(d.path(table, name))
			created, err = os.SameFile(ours, theirs), nil
		}
		_ = os.Remove(staged)
		return err
	})
	return created, err
}

// list opens the directory each time, which makes an NFS client drop what it has cached.
func (d directory) list(table Table, limit int) ([]string, error) {
	dir, err := openDirectory(d.path(table, ""))
	if isGone(err) {
		// The client remembers a missing table until the folder above is opened.
		if job, jobErr := openDirectory(filepath.Join(d.root.Path, table.Job)); jobErr == nil {
			_ = job.Close()
			dir, err = openDirectory(d.path(table, ""))
		}
	}
	if err != nil {
		return nil, unlessGone(err)
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return names, unlessGone(err)
}

func (d directory) Names(_ context.Context, table Table) ([]string, error) {
	names, err := d.list(table, 0)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, ".") }), err
}

func (d directory) Exceeds(_ context.Context, table Table, n int) (bool, error) {
	names, err := d.list(table, n+1)
	return len(names) > n, err
}

func (d directory) Read(ctx context.Context, table Table, names ...string) ([]Item, error) {
	if err := d.root.Check(table.Job); err != nil {
		return nil, unlessGone(err)
	}
	items := make([]Item, 0, len(names))
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		value, written, err := folder.ReadFile(d.path(table, name), maxValue)
		if errors.Is(err, syscall.ESTALE) {
			// Another NFS client replaced the file just then.
			value, written, err = folder.ReadFile(d.path(table, name), maxValue)
		}
		if err == nil {
			items = append(items, Item{name, value, written})
		} else if !isGone(err) && !errors.Is(err, folder.ErrRefused) {
			return nil, err
		}
	}
	return items, nil
}

func (d directory) Delete(ctx context.Context, table Table, names ...string) error {
	if err := d.root.Check(table.Job); err != nil {
		return unlessGone(err)
	}
	for _, name := range names {
		if err := errors.Join(ctx.Err(), unlessGone(os.Remove(d.path(table, name)))); err != nil {
			return err
		}
	}
	if os.Remove(d.path(table, "")) == nil {
		d.root.RemoveIfEmpty(table.Job)
	}
	return nil
}

// Now keeps away from the tables, whose times say whether the job is abandoned.
func (d directory) Now(_ context.Context, job string) (time.Time, error) {
	info, err := folder.StatNewFile(filepath.Join(d.root.Path, job), ".now")
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (d directory) Jobs(context.Context) ([]string, error) {
	jobs, err := d.root.Jobs()
	return slices.DeleteFunc(jobs, func(job string) bool {
		info, err := os.Stat(d.path(Table{job, Ranks}, ""))
		return err != nil || time.Since(info.ModTime()) > folder.Retention
	}), err
}

func (d directory) Sweep(ctx context.Context) error {
	jobs, err := d.root.Jobs()
	for _, job := range jobs {
		if ctx.Err() == nil && d.abandoned(job) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.root.Path, job)))
		}
	}
	return err
}

// abandoned goes by the folders' times, which every write to a table renews. It spares a
// job's folder that holds anything but tables, as when records share the root.
func (d directory) abandoned(job string) bool {
	entries, _ := os.ReadDir(filepath.Join(d.root.Path, job))
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err != nil || !slices.Contains(Kinds, Kind(entry.Name())) || time.Since(info.ModTime()) < folder.Retention
	})
}

func (d directory) Full(context.Context) error { return folder.Full(d.root.Path) }

func (d directory) String() string { return d.root.Path }

func (d directory) Close() error { return nil }

func openDirectory(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }

func unlessGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
