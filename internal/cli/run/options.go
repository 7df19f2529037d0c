package run

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/settings"
)

// Option is a flag that stands for the setting of the same name.
type Option struct {
	Name, Help string
	IsSwitch   bool
	isFolder   func(value string) bool
}

// Options lists the flags of collwatch run.
var Options = []Option{
	{Name: "warn", Help: "diagnose and print after this `duration` without progress (default 60s)"},
	{Name: "timeout", Help: "act after this `duration` without progress, or off (default 540s)"},
	{Name: "progress-timeout", Help: "also act when no rank has finished watched work for this `duration` (default off)"},
	{Name: "action", Help: "the `action` at the timeout: exit, abort or report (default exit)"},
	{Name: "exact", Help: "mark every collective in a graph, to tell ranks inside one replay apart", IsSwitch: true},
	{Name: "serving", Help: "a wait for an idle root or sender is idleness, as in a server's workers", IsSwitch: true},
	{Name: "fault-tolerant", Help: "leave a job that has lost a rank until the timeout to recover", IsSwitch: true},
	{Name: "abort-grace", Help: "exit if abort has not released the program after this `duration` (default 10s)"},
	{Name: "on-verdict", Help: "run this shell `command` once when the action is taken, with the verdict's JSON on its input"},
	{Name: "gpu-dump", Help: "before the exit, ask the driver which kernels are running", IsSwitch: true},
	{Name: "store", Help: "the `place` where ranks meet: a directory, a redis:// URL, or off", isFolder: storeIsFolder},
	{Name: "job", Help: "the job's `name` in the store (default from the launcher)"},
	{Name: "record-dir", Help: "the `directory` for flight records, or off", isFolder: isNotOff},
	{Name: "attach", Help: "the `way` into the program: auto, preload or plugin (default auto)"},
	{Name: "disable", Help: "run the command unwatched", IsSwitch: true},
}

// Apply checks a flag's value and puts it in the environment.
func (o Option) Apply(env *Environment, value string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("--%s: the value is empty", o.Name)
	}
	variable := "COLLWATCH_" + strings.ToUpper(strings.ReplaceAll(o.Name, "-", "_"))
	if err := validate(Environment{variable + "=" + value}); err != nil {
		return errors.New(strings.Replace(err.Error(), variable, "--"+o.Name, 1))
	}
	if path := settings.Unquote(value); o.isFolder != nil && o.isFolder(path) {
		var err error
		if value, err = absolute(path, env.Get("HOME")); err != nil {
			return fmt.Errorf("--%s: %w", o.Name, err)
		}
	}
	env.Set(variable, value)
	return nil
}

// absolute is for workers that start in another directory. Shells leave the ~ in --flag=~/x.
func absolute(path, home string) (string, error) {
	if rest, found := strings.CutPrefix(path, "~/"); found && home != "" {
		path = filepath.Join(home, rest)
	}
	return filepath.Abs(path)
}

func isNotOff(value string) bool      { return !settings.IsOff(value) }
func storeIsFolder(value string) bool { return isNotOff(value) && !strings.Contains(value, "://") }

// validate reads the settings as the library will, so that a job fails before it starts.
func validate(env Environment) error {
	loaded, err := settings.Load(settings.Settings{}, env.Get)
	if err != nil {
		return err
	}
	if _, err := parseAttach(env.Get(attachVariable)); err != nil {
		return err
	}
	if _, err := store.Parse(env.Get("COLLWATCH_STORE"), env.Get); err != nil {
		return err
	}
	if _, err := flightrecorder.Root(env.Get); err != nil {
		return err
	}
	_, err = launcher.Find(env.Get, loaded.Job)
	return err
}
