package selftest

// #cgo CFLAGS: -Wall
// #cgo LDFLAGS: -ldl
import "C" // links rank.c, where the children run

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/internal/cli/run"
)

// childName, as the command's first argument, makes rank.c take it over.
const childName = "collwatch-selftest"

// outcome is all that a child did.
type outcome struct {
	reports map[string][]string // the texts of its reports, by their first word
	output  string
	err     error // from waiting for it
	endedAt time.Time
}

func (o outcome) first(word string) string {
	if texts := o.reports[word]; len(texts) > 0 {
		return texts[0]
	}
	return ""
}

// failure prefers the child's own account to its exit status.
func (o outcome) failure() error {
	if text := o.first("error"); text != "" {
		return errors.New(text)
	}
	return o.err
}

func (o outcome) exitedWith(code int) bool {
	exit, ok := errors.AsType[*exec.ExitError](o.err)
	return ok && exit.ExitCode() == code
}

// child is one process to run.
type child struct {
	command  string
	args     []string
	env      run.Environment
	peer     *os.File          // its line to the other rank, if it has one
	onReport func(word string) // may be nil
}

// run returns once the child has ended. It is killed when ctx is done.
func (c child) run(ctx context.Context) outcome {
	reports, reporter, err := os.Pipe()
	if err != nil {
		return outcome{err: err}
	}
	defer reports.Close()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, c.command, c.args...)
	cmd.Env = c.env
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.ExtraFiles = []*os.File{reporter, c.peer}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	err = cmd.Start()
	reporter.Close()
	c.peer.Close()
	if err != nil {
		return outcome{err: err}
	}

	result := outcome{reports: map[string][]string{}}
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		word, text, _ := strings.Cut(lines.Text(), " ")
		result.reports[word] = append(result.reports[word], text)
		if c.onReport != nil {
			c.onReport(word)
		}
	}
	result.err = cmd.Wait()
	result.endedAt, result.output = time.Now(), output.String()
	if result.err != nil && ctx.Err() != nil && cmd.ProcessState.ExitCode() < 0 {
		result.err = fmt.Errorf("it was stopped: %w", context.Cause(ctx))
	}
	return result
}
