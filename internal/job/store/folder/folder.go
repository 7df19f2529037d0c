// Package folder holds the file handling that records and the directory store share.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/internal/settings"
)

// Retention is how long the evidence of a failed job is kept.
const Retention = 72 * time.Hour

// Root is a directory in which collwatch makes private folders.
type Root struct {
	Path string
	// private is the folder, at or above Path, whose name anyone could have guessed.
	// It is empty when the user chose Path.
	private string
}

// ErrNoDirectory does not quote the text, which may hold a password.
var ErrNoDirectory = errors.New("this looks like a server's address, not a directory; write ./NAME for a directory of that name")

// Chosen is a root that the user named. It may be shared with other users.
func Chosen(path string) (Root, error) {
	if settings.LooksLikeServer(path) {
		return Root{}, ErrNoDirectory
	}
	// The host may change its working directory later.
	absolute, err := filepath.Abs(path)
	return Root{Path: absolute}, err
}

// Default is the root called name in this user's folder under TMPDIR.
func Default(getenv func(string) string, name string) Root {
	temp := getenv("TMPDIR")
	if !filepath.IsAbs(temp) {
		temp = "/tmp"
	}
	private := filepath.Join(temp, fmt.Sprintf("collwatch-%d", os.Geteuid()))
	return Root{Path: filepath.Join(private, name), private: private}
}

// Hidden is this user's root in dir, which is a home or a working directory. It exists only
// while it holds a job, and dir is never created.
func Hidden(dir string) Root {
	if !filepath.IsAbs(dir) {
		dir = "/nonexistent"
	}
	private := filepath.Join(dir, fmt.Sprintf(".collwatch-%d", os.Geteuid()))
	return Root{Path: private, private: private}
}

// RemoveIfEmpty removes a job's folder, and with the last of them a Hidden root.
func (r Root) RemoveIfEmpty(job string) {
	if os.Remove(filepath.Join(r.Path, job)) == nil && r.Path == r.private {
		_ = os.Remove(r.Path)
	}
}

// Inside creates the nested folders names under the root, each private to the user, and
// calls use. It starts again when a process that is cleaning up removes one meanwhile.
func (r Root) Inside(names []string, use func() error) error {
	const attempts = 50
	for attempt := 1; ; attempt++ {
		err := r.make(names)
		if err == nil {
			err = use()
		}
		if raced := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist); !raced || attempt == attempts {
			return err
		}
	}
}

func (r Root) make(names []string) error {
	if r.Path == r.private {
		if _, err := os.Stat(filepath.Dir(r.Path)); err != nil {
			return err
		}
	}
	if r.private != "" {
		if err := makePrivate(r.private); err != nil {
			return err
		}
	}
	if err := makeLikeParent(r.Path); err != nil {
		return err
	}
	path := r.Path
	for _, name := range names {
		path = filepath.Join(path, name)
		if err := makePrivate(path); err != nil {
			return err
		}
	}
	return nil
}

// Jobs lists the keys of this user's job folders. A root that does not exist has none.
func (r Root) Jobs() ([]string, error) {
	var entries []fs.DirEntry
	var err error
	if r.private != "" {
		err = checkPrivate(r.private)
	}
	if err == nil {
		entries, err = os.ReadDir(r.Path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var jobs []string
	for _, entry := range entries {
		if isJobKey(entry.Name()) && checkPrivate(filepath.Join(r.Path, entry.Name())) == nil {
			jobs = append(jobs, entry.Name())
		}
	}
	return jobs, err
}

// Check refuses a job's folder that someone else could have planted.
func (r Root) Check(job string) error {
	if r.private != "" {
		if err := checkPrivate(r.private); err != nil {
			return err
		}
	}
	return checkPrivate(filepath.Join(r.Path, job))
}

// makeLikeParent creates a folder that is open to whoever may write to its parent, so that the first
// user of a shared root does not lock the others out. They cannot remove each other's jobs.
func makeLikeParent(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeLikeParent(filepath.Dir(path)); err != nil {
		return err
	}
	parent, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if parent.Mode()&0o022 != 0 {
		err := makeWithMode(path, parent.Mode()&(fs.ModePerm|fs.ModeSetgid)|0o700|fs.ModeSticky)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// Another process came first, or this is a mounted bucket, which has no modes to set.
	}
	return os.Mkdir(path, 0o700)
}

// makeWithMode names a folder only once it has its mode, which other ranks copy as soon as they see it.
func makeWithMode(path string, mode fs.FileMode) error {
	staged, err := os.MkdirTemp(filepath.Dir(path), ".collwatch")
	if err != nil {
		return err
	}
	if err = os.Chmod(staged, mode); err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		_ = os.Remove(staged)
	}
	return err
}

func makePrivate(path string) error {
	err := os.MkdirAll(path, 0o700)
	if err != nil {
		return err
	}
	return checkPrivate(path)
}

// checkPrivate refuses a folder that is a link or another user's, and closes one of the
// user's own that others can write to.
func checkPrivate(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is a link or a file, not a directory", path)
	}
	if user := os.Geteuid(); owner(info) != user && owner(info) != ownerOfNewFile(path) {
		return fmt.Errorf("%s belongs to user %d, not to this user (%d)", path, owner(info), user)
	}
	if info.Mode().Perm()&0o022 != 0 {
		return os.Chmod(path, 0o700)
	}
	return nil
}

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// ownerOfNewFile is who this user is to dir's file system: NFS may map root to nobody.
func ownerOfNewFile(dir string) int {
	info, err := StatNewFile(dir, ".owner")
	if err != nil {
		return -1
	}
	return owner(info)
}

// StatNewFile shows what dir's file system makes of a new file, which it removes again.
func StatNewFile(dir, pattern string) (fs.FileInfo, error) {
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	return info, errors.Join(err, file.Close(), os.Remove(file.Name()))
}

// Full returns the file system's refusal if it has no room, or the user no quota, for a new file
// in dir or the nearest folder above it that exists.
func Full(dir string) error {
	file, err := os.CreateTemp(dir, ".room")
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return Full(filepath.Dir(dir))
	}
	if err == nil {
		_, err = file.Write(make([]byte, os.Getpagesize()))
		err = errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	if errno, _ := errors.AsType[syscall.Errno](err); errno == syscall.ENOSPC || errno == syscall.EDQUOT {
		return fmt.Errorf("%s: %w", dir, errno)
	}
	return nil
}

// ReadFile returns a plain file of at most limit bytes, and when it was last written.
func ReadFile(path string, limit int64) ([]byte, time.Time, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, time.Time{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, time.Time{}, err
	case !info.Mode().IsRegular():
		return nil, time.Time{}, fmt.Errorf("%s %w: it is not a plain file", path, ErrRefused)
	case info.Size() > limit:
		return nil, time.Time{}, fmt.Errorf("%s %w: it has %d bytes, and the limit is %d", path, ErrRefused, info.Size(), limit)
	}
	content := make([]byte, info.Size())
	n, err := io.ReadFull(file, content)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, time.Time{}, err
	}
	return content[:n], info.ModTime(), nil
}

// ErrRefused marks a file that ReadFile will never read.
var ErrRefused = errors.New("is refused")
