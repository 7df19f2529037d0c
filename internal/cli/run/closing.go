package run

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/settings"
)

// closer has the last word, once the command has ended.
type closer struct {
	marks
	getenv func(string) string
	helper helper.Helper
	stderr io.Writer
	note   func(string, ...any)
}

func newCloser(m marks, env Environment, installation Installation, stderr io.Writer) closer {
	getenv := settings.Carried(env.Get)
	return closer{m, getenv, helper.Helper{Path: installation.Helper, Environ: env.clone}, stderr, noteTo(stderr)}
}

// close hands off a hang in the same way, whether collwatch or the program itself has ended it.
func (c closer) close(command Ending, argv []string) Ending {
	serving, _ := settings.ParseSwitch(c.getenv("COLLWATCH_SERVING"))
	hung := command.followsAHang(argv, serving || c.has(handoff.ServerFile))
	ending := c.ended()
	standing, stalled := handoff.Standing(c.folder)
	switch {
	case !hung:
	case ending != nil:
		c.killLeftovers(*ending, stalled, true)
	case standing != nil && !command.interrupted:
		ending = standing
		ending.Reason = fmt.Sprintf("the command %s during a stall: %s", command, ending.Reason)
		c.handOff(*ending)
		c.killLeftovers(*ending, stalled, false)
	}
	if c.awaitHook() {
		c.note("the --on-verdict command was killed with its rank; under Slurm, write: srun collwatch run -- PROGRAM")
	}
	if !hung || ending == nil {
		return command
	}
	c.print(*ending)
	return endedByWatchdog
}

// ended is nil unless collwatch has ended a process.
func (m marks) ended() *handoff.Ending {
	content, _ := os.ReadFile(filepath.Join(m.folder, handoff.EndedFile))
	ending := &handoff.Ending{}
	if json.Unmarshal(content, ending) != nil {
		return nil
	}
	return ending
}

// handOff does what a rank does before collwatch ends it.
func (c closer) handOff(ending handoff.Ending) {
	writer := handoff.Writer{Getenv: c.getenv, TerminationLog: handoff.TerminationLog}
	writer.End(ending)
	command := c.getenv("COLLWATCH_ON_VERDICT")
	if strings.TrimSpace(command) == "" || !cluster.ClaimHook(ending, c.getenv) {
		return
	}
	if lock, won := writer.ClaimHook(); won {
		defer lock.Close()
		if err := c.helper.StartHook(command, ending.JSON, lock); err != nil {
			c.note("the --on-verdict command was not run: %v", err)
		}
	}
}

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

func (c closer) print(ending handoff.Ending) {
	// Where each rank has a collwatch run of its own, one on each host says it all.
	if !ending.Prints && !c.has(handoff.PrintsFile) && c.isOneRank {
		return
	}
	text := fmt.Sprintf("collwatch: ended: %s\ncollwatch: verdict: %s\n", ending.Reason, ending.Text)
	if here, _ := os.Hostname(); ending.Host != "" && ending.Host != here {
		ending.Evidence += " on " + ending.Host
	}
	if filepath.IsAbs(ending.Evidence) {
		text += "collwatch: evidence: " + ending.Evidence + "\n"
	}
	_, _ = io.WriteString(c.stderr, lineBreak(c.stderr, true)+report.PrintableLines(text))
}
