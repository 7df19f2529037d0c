package run

import (
	"fmt"
	"os"
	"path/filepath"
)

const (
	libraryName = "libcollwatch.so"
	preloadName = "libcollwatch-preload.so"
)

// Installation holds the files that belong to this command.
type Installation struct {
	Command string
	Library string
	// Preload and Helper may be empty.
	Preload, Helper string
	// Bootstrap holds the sitecustomize that turns the PyTorch adapter on; it may be empty.
	Bootstrap string
}

// FindInstallation looks beside the real path of the running command.
func FindInstallation() (Installation, error) {
	command, err := os.Executable()
	if err != nil {
		return Installation{}, err
	}
	prefix := filepath.Dir(filepath.Dir(command))
	found := Installation{
		Command:   command,
		Library:   findInLib(prefix, libraryName+".1", libraryName),
		Preload:   findInLib(prefix, preloadName),
		Helper:    findInLib(prefix, "collwatch-helper"),
		Bootstrap: findInLib(prefix, "collwatch/python/bootstrap"),
	}
	if found.Library == "" {
		return found, fmt.Errorf("%s is not in %q or its lib64; keep bin and lib side by side",
			libraryName, filepath.Join(prefix, "lib"))
	}
	return found, nil
}

func findInLib(prefix string, names ...string) string {
	for _, lib := range []string{"lib", "lib64"} {
		for _, name := range names {
			path := filepath.Join(prefix, lib, name)
			if exists(path) {
				return path
			}
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
