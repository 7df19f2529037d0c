package run

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/process/helper"
)

// awaitHook keeps the container or the task alive for the user's command. It reports whether that was cut short.
func (m marks) awaitHook() (killed bool) {
	lock, err := os.Open(filepath.Join(m.folder, handoff.HookFile))
	if err != nil {
		return false
	}
	defer lock.Close()
	limit := time.Now().Add(helper.HookLimit + time.Second)
	for unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) == unix.EWOULDBLOCK && time.Now().Before(limit) {
		time.Sleep(10 * time.Millisecond)
	}
	result, _ := io.ReadAll(lock)
	return len(result) == 0
}

// printEnding has the last word, after the launcher's. It reports whether the watchdog ended the job.
func (m marks) printEnding(stderr io.Writer) bool {
	content, err := os.ReadFile(filepath.Join(m.folder, handoff.EndedFile))
	var ending handoff.Ending
	if err != nil || json.Unmarshal(content, &ending) != nil {
		return false
	}
	// Where each rank has a collwatch run of its own, one on each host says it all.
	if !ending.Prints && !m.has(handoff.PrintsFile) && m.isOneRank {
		return true
	}
	text := fmt.Sprintf("collwatch: ended: %s\ncollwatch: verdict: %s\n", ending.Reason, ending.Text)
	if here, _ := os.Hostname(); ending.Host != "" && ending.Host != here {
		ending.Evidence += " on " + ending.Host
	}
	if filepath.IsAbs(ending.Evidence) {
		text += "collwatch: evidence: " + ending.Evidence + "\n"
	}
	_, _ = io.WriteString(stderr, report.PrintableLines(text))
	return true
}
