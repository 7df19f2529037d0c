package main

import (
	"sync"

	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/watchdog"
)

// tellRun leaves word for `collwatch run` that something was watched. A slow disk must not hold up the caller.
var tellRun = sync.OnceFunc(func() { go handoff.Started(settings.Carried(host.Getenv)) })

// introduce follows each new group, and with the zero config each capture.
func introduce(e *watchdog.Engine, config watchdog.GroupConfig) {
	tellRun()
	switch preloaded := host.front.gpu_waits != nil; {
	case preloaded && config.Unowned && config.Comm == nil:
		e.Introduce("NCCL's launches through NCCL's profiler plugin, and CUDA graphs and waits for the GPU through the preload", config.GroupSpec)
	case preloaded:
		e.Introduce("NCCL's calls, CUDA graphs and waits for the GPU, through the preload", config.GroupSpec)
	case config.Unowned && settings.Carried(host.Getenv)("COLLWATCH_RUN_ID") != "":
		e.Introduce("NCCL's launches and their replays, through NCCL's profiler plugin", config.GroupSpec)
	}
}
