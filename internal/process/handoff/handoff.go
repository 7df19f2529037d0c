// Package handoff leaves the verdict where those who must act will look: `collwatch run`, torchrun and Kubernetes.
package handoff

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// RunDirVariable names a folder in which the processes under `collwatch run` leave these files.
const (
	RunDirVariable = "COLLWATCH_RUN_DIR"
	// WatchedFile, TooOldFile and ServerFile are empty.
	WatchedFile = "watched"
	ServerFile  = "server" // the engines' hooks write it
	TooOldFile  = "too-old"
	// EndedFile holds an Ending.
	EndedFile = "ended"
	// PrintsFile says that a process here shows the whole verdict for its host.
	PrintsFile = "prints"
	// HookFile is locked while the user's command runs, and empty until that has ended.
	HookFile = "hook"
)

// maxTerminationMessage is all that the kubelet reads.
const maxTerminationMessage = 4096

// Verdict is one process's copy.
type Verdict struct {
	Text string
	// Prints and Named are as in package protocol.
	Prints, Named bool
}

// Summary is the first line.
func (v Verdict) Summary() string {
	line, _, _ := strings.Cut(v.Text, "\n")
	return line
}

// Ending is why collwatch ended a process, or would.
type Ending struct {
	Reason string
	Verdict
	// Evidence is a folder for `collwatch diagnose`, or empty. Host is set if only that one may have it.
	Evidence, Host string
	// JSON is the verdict for the user's command, which is claimed for Run under Key in Store.
	JSON            json.RawMessage `json:",omitempty"`
	Store, Key, Run string
	// Process is set by Stand.
	Process snapshot.Process
}

// TerminationLog is the path that Kubernetes gives to a container by default.
const TerminationLog = "/dev/termination-log"

// Writer writes one process's files. Its methods may block on a disk.
type Writer struct {
	Getenv         func(string) string
	TerminationLog string
}

// Started says that something is watched. An earlier attempt's ending is then no longer the run's.
func Started(getenv func(string) string) {
	if folder := getenv(RunDirVariable); folder != "" {
		_ = os.WriteFile(filepath.Join(folder, WatchedFile), nil, 0o600)
		_ = os.Remove(filepath.Join(folder, EndedFile))
		forgetTheDead(folder)
		Writer{Getenv: getenv}.keep(workersFolder, flightrecorder.Identify(os.Getpid()))
	}
}

// Post comes ahead of the end, since a launcher kills the other ranks as soon as one has exited.
// stalledFor is how long the job has been stalled.
func (w Writer) Post(v Verdict, stalledFor time.Duration) {
	if folder := w.Getenv(RunDirVariable); folder != "" && v.Prints {
		_ = os.WriteFile(filepath.Join(folder, PrintsFile), nil, 0o600)
	}
	// torchrun's "Root Cause" is the failure with the earliest time.
	text, at := v.Summary(), time.Now()
	if v.Named {
		text, at = v.Text, at.Add(-stalledFor)
	}
	text = "collwatch: " + text
	content, _ := json.Marshal(map[string]any{"message": map[string]any{
		"message": text, "extraInfo": map[string]string{"py_callstack": text, "timestamp": strconv.FormatInt(at.Unix(), 10)},
	}})
	if path := w.errorFile(); path != "" {
		_ = replace(path, content)
	}
}

// Withdraw follows an all-clear.
func (w Writer) Withdraw() {
	_ = os.Remove(w.errorFile())
}

// errorFile is torchrun's, unless the program has put an error of its own there.
func (w Writer) errorFile() string {
	path := w.Getenv("TORCHELASTIC_ERROR_FILE")
	if content, err := os.ReadFile(path); err == nil && !strings.Contains(string(content), `"message":"collwatch: `) {
		return ""
	}
	return path
}

// End is for a process that collwatch is about to end.
func (w Writer) End(e Ending) {
	if folder := w.Getenv(RunDirVariable); folder != "" {
		content, _ := json.Marshal(e)
		_ = replace(filepath.Join(folder, EndedFile), content)
	}
	if w.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return
	}
	if log, err := os.OpenFile(w.TerminationLog, os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		defer log.Close()
		_, _ = log.WriteString(strings.ToValidUTF8(e.Text[:min(len(e.Text), maxTerminationMessage)], ""))
	}
}

// ClaimHook returns the locked HookFile, or nil where there is no run folder. It fails if another process has been quicker.
func (w Writer) ClaimHook() (lock *os.File, won bool) {
	folder := w.Getenv(RunDirVariable)
	if folder == "" {
		return nil, true
	}
	lock, err := os.OpenFile(filepath.Join(folder, HookFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, !os.IsExist(err)
	}
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	return lock, true
}

// replace never shows a reader half a file.
func replace(path string, content []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if closing := draft.Close(); err != nil || closing != nil {
		return cmp.Or(err, closing)
	}
	return os.Rename(draft.Name(), path)
}
