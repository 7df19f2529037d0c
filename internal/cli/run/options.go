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

// SetFlag checks a flag's value and puts it in the environment.
func SetFlag(env *Environment, setting settings.Setting, value string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("--%s: the value is empty", setting.Flag())
	}
	variable := setting.Variable()
	if err := validate(Environment{variable + "=" + value}); err != nil {
		return errors.New(strings.Replace(err.Error(), variable, "--"+setting.Flag(), 1))
	}
	if path := settings.Unquote(value); setting.Kind == settings.Place && !settings.IsOff(path) && !strings.Contains(path, "://") {
		var err error
		if value, err = absolute(path, env.Get("HOME")); err != nil {
			return fmt.Errorf("--%s: %w", setting.Flag(), err)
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
