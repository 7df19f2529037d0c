package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/impatient"
	"github.com/collwatch/collwatch/internal/process/sharedlog"
	"github.com/collwatch/collwatch/internal/settings"
)

// These make frontHost a watchdog.SharedLog.

// claimLimit allows for a busy host. A disk that hangs delays one line that long, and no later one.
const claimLimit = 500 * time.Millisecond

var claims = impatient.Caller{Go: func(task func()) { go task() }}

func (h *frontHost) Claim(topic string) bool {
	won, err := impatient.Call(&claims, claimLimit, func() (bool, error) {
		getenv := settings.Carried(h.Getenv)
		place, err := launcher.Find(getenv, "")
		return sharedlog.Log{
			Descriptor: unix.Stderr, Root: folder.Default(getenv, "said"), Job: place.Job + " " + place.Attempt,
			Speaker: os.Getpid(), Since: time.Now().Add(-flightrecorder.Age(flightrecorder.Identify(os.Getpid()))),
		}.Claim(topic), err
	})
	return won || err != nil
}

func (h *frontHost) Break(important bool) string { return sharedlog.Break(unix.Stderr, important) }
