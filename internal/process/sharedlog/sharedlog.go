// Package sharedlog lets the ranks that write to one standard error keep it readable.
package sharedlog

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/job/store/folder"
)

const (
	// echoFor is how long after one rank's line another's on the same topic tells nothing new.
	echoFor = 20 * time.Second
	// keptFor is far longer, so that no file is swept while it counts.
	keptFor = time.Hour
)

// Log is one process's standard error. Its methods may block on a disk.
type Log struct {
	Descriptor int
	// Root holds a file for each topic that has lately been spoken of.
	Root folder.Root
	// Job tells the log from that of other jobs.
	Job string
	// Speaker is this process, and Since is when it started. What was said before is an earlier attempt's.
	Speaker int
	Since   time.Time
}

// identity takes all of a job's pipes and terminals for one log, since a launcher joins them.
func (l Log) identity() string {
	var stat unix.Stat_t
	if unix.Fstat(l.Descriptor, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		return fmt.Sprint(l.Job, " ", stat.Dev, " ", stat.Ino)
	}
	return l.Job
}

// Claim reports whether this process is to speak of a topic. It is, unless another has just done so.
func (l Log) Claim(topic string) (won bool) {
	host, _ := os.Hostname()
	name := sha256.Sum256([]byte(host + "\x00" + l.identity() + "\x00" + topic))
	won = true
	_ = l.Root.Inside(nil, func() error {
		file, err := os.OpenFile(filepath.Join(l.Root.Path, fmt.Sprintf("%x", name[:12])), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK {
			won = false
			return nil
		}
		defer func() { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }() // a forked child would keep the lock
		var speaker int
		var nanoseconds int64
		// A sweep reads the whole folder, so only one new topic in 64 starts one, and no line waits for it.
		if _, err := fmt.Fscan(file, &speaker, &nanoseconds); err != nil && name[0]%64 == 0 {
			go l.sweep()
		}
		said := time.Unix(0, nanoseconds)
		if won = speaker == l.Speaker || said.Before(l.Since) || time.Since(said).Abs() > echoFor; won {
			_, _ = file.WriteAt(fmt.Appendf(nil, "%10d %d\n", l.Speaker, time.Now().UnixNano()), 0)
		}
		return nil
	})
	return won
}

func (l Log) sweep() {
	entries, _ := os.ReadDir(l.Root.Path)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			_ = os.Remove(filepath.Join(l.Root.Path, entry.Name()))
		}
	}
}

// Break returns what must come before a line, lest it land on the end of a progress bar. Only a file can be
// read back. Elsewhere, a line that must not be missed gets an empty one before it.
func Break(descriptor int, important bool) string {
	var stat unix.Stat_t
	if unix.Fstat(descriptor, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		if last, err := lastByte(descriptor, stat.Size); err == nil {
			important = last != '\n'
		}
	}
	if important {
		return "\n"
	}
	return ""
}

func lastByte(descriptor int, size int64) (byte, error) {
	last := []byte{'\n'}
	file, err := os.Open("/proc/self/fd/" + strconv.Itoa(descriptor))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if size > 0 {
		_, err = file.ReadAt(last, size-1)
	}
	return last[0], err
}
