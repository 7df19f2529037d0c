// Package selftest plants hangs on this machine's GPU and NCCL, and reports what collwatch caught.
package selftest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/cli/run"
)

// Options are the flags of collwatch selftest.
type Options struct {
	NCCL    string // the library or its folder; empty: search
	Timeout time.Duration
}

type test struct {
	Options
	out          io.Writer
	installation run.Installation
	devices      []string
	nccl         nccl
	folder       string
}

// Run reports to out as it goes. An error means that nothing could be tested.
func Run(ctx context.Context, options Options, out io.Writer) (passed bool, err error) {
	t := &test{Options: options, out: out}
	if err := t.prepare(ctx); err != nil {
		return false, err
	}
	defer os.RemoveAll(t.folder)
	t.describeMachine()

	hangs, caught := []hang{eagerHang, replayHang}, 0
	for _, kind := range hangs {
		result, err := t.plant(ctx, kind)
		if err != nil {
			return false, err
		}
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		if t.report(result) {
			caught++
		}
	}
	t.printf("\n%d of %d hangs caught\n", caught, len(hangs))
	return caught == len(hangs), nil
}

func (t *test) prepare(ctx context.Context) (err error) {
	if t.installation, err = run.FindInstallation(); err != nil {
		return err
	}
	if t.devices, err = t.findDevices(ctx); err != nil {
		return err
	}
	if t.nccl, err = t.findNCCL(ctx); err != nil {
		return err
	}
	t.folder, err = os.MkdirTemp("", "collwatch-selftest-")
	return err
}

func (t *test) printf(format string, args ...any) { _, _ = fmt.Fprintf(t.out, format, args...) }

func (t *test) describeMachine() {
	if len(t.devices) == 1 {
		t.printf("GPU:      %s, shared by two ranks\n", t.devices[0])
	} else {
		t.printf("GPUs:     %s and %s\n", t.devices[0], t.devices[1])
	}
	t.printf("NCCL:     %v\npreload:  %s\ntimeout:  %v\n\n", t.nccl, cmp.Or(t.installation.Preload, "missing"), t.Timeout)
}

func (t *test) report(result *trial) (caught bool) {
	if err := result.shortfall(); err != nil {
		t.printf("%s hang: NOT CAUGHT: %v\n", result.hang, err)
		for rank, process := range result.ranks {
			for line := range strings.Lines(process.output) {
				t.printf("  rank %d | %s\n", rank, strings.TrimRight(line, "\n"))
			}
		}
		return false
	}
	t.printf("%s hang: caught; the rank was ended after %.2fs, %.2fs past its deadline\n",
		result.hang, result.elapsed().Seconds(), (result.elapsed() - t.Timeout).Seconds())
	for _, label := range []string{"timeout", "verdict"} {
		if finding := result.finding(label); finding != "" {
			t.printf("  %s\n", finding)
		}
	}
	return true
}
