// Command collwatch-helper does for a rank what could block or crash it. Only the library and `collwatch inspect` run it:
// see package helper for the requests.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/process/inspect"
	"github.com/collwatch/collwatch/internal/process/network"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func main() {
	var request helper.Request
	if len(os.Args) != 2 || json.NewDecoder(os.Stdin).Decode(&request) != nil {
		fmt.Fprintln(os.Stderr, "collwatch-helper is run by the collwatch library")
		os.Exit(2)
	}
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // the rank's standard error may be gone
	ctx, cancel := context.WithTimeout(context.Background(), request.Limit)
	defer cancel()
	// Its parent enforces the limit too, but ends with the rank.
	time.AfterFunc(request.Limit+helper.Grace, func() { _ = unix.Kill(0, unix.SIGKILL) })
	_ = json.NewEncoder(os.Stdout).Encode(answer(ctx, os.Args[1], request))
}

func answer(ctx context.Context, task string, request helper.Request) any {
	switch task {
	case helper.InspectTask:
		return inspectAll(ctx, request)
	case helper.ObserveTask:
		sight := inspect.Observe(ctx, request.PID, request.Span)
		sight.Addresses, sight.Inspection = network.AddressesOf(request.PID), *inspectAll(ctx, request)
		return sight
	case helper.ActivityTask:
		return inspect.Activity(ctx, request.PID)
	case helper.GPUsTask:
		inspect.GPUs(request.GPUs)
		return request.GPUs
	case helper.DumpTask:
		kernels, err := inspect.Kernels(ctx, request.File)
		if err != nil {
			return snapshot.GPUDump{Error: err.Error()}
		}
		return snapshot.GPUDump{Kernels: kernels}
	case helper.KillChildrenTask:
		inspect.KillChildren(request.PID)
	case helper.HookTask:
		runHook(ctx, request)
	}
	return nil
}

func inspectAll(ctx context.Context, request helper.Request) *snapshot.Inspection {
	var others sync.WaitGroup
	gpus, latecomers := request.GPUs, map[int]*snapshot.Inspection{}
	others.Go(func() { gpus = askAboutGPUs(ctx, request) })
	others.Go(func() {
		for _, pid := range request.Latecomers {
			latecomers[pid] = lookAt(ctx, pid)
		}
	})
	var inDriver *bool
	if request.InStep {
		others.Go(func() { inDriver = inspect.InDriver(request.PID) })
	}
	links := network.LookAside(ctx, request.PID, request.Network)
	found := lookAt(ctx, request.PID)
	others.Wait()
	found.Network = links()
	found.GPUs, found.Latecomers, found.InDriver = gpus, latecomers, inDriver
	return found
}

// lookAt does without the activity if that is late, since it asks the disks that the process writes to.
func lookAt(ctx context.Context, pid int) *snapshot.Inspection {
	activity := make(chan *snapshot.Activity, 1)
	go func() { activity <- inspect.Activity(ctx, pid) }()
	found := inspect.Stacks(ctx, pid)
	select {
	case found.Activity = <-activity:
	case <-ctx.Done():
	}
	return found
}

// askAboutGPUs uses one more process, since NVML hangs on just the GPUs that matter.
func askAboutGPUs(ctx context.Context, request helper.Request) []snapshot.GPU {
	if len(request.GPUs) == 0 {
		return nil
	}
	input, _ := json.Marshal(request)
	cmd := exec.CommandContext(ctx, "/proc/self/exe", helper.GPUsTask)
	cmd.Stdin = bytes.NewReader(input)
	answered := make(chan []byte, 1)
	go func() { // a process that is stuck in the driver cannot even be killed
		output, _ := cmd.Output()
		answered <- output
	}()
	select {
	case output := <-answered:
		_ = json.Unmarshal(output, &request.GPUs)
	case <-ctx.Done():
	}
	return request.GPUs
}

func runHook(ctx context.Context, request helper.Request) {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", request.Command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(request.Verdict), os.Stderr, os.Stderr
	cmd.WaitDelay = helper.Grace / 2
	if err := cmd.Run(); ctx.Err() != nil {
		fmt.Fprintf(os.Stderr, "collwatch: note: the --on-verdict command was killed after %s\n", request.Limit)
		fmt.Println("killed")
		_ = unix.Kill(0, unix.SIGKILL) // with all that it has started
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "collwatch: note: the --on-verdict command failed:", err)
	}
}
