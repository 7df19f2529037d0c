package run

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/settings"
)

const (
	attachVariable    = "COLLWATCH_ATTACH"
	pluginVariable    = "NCCL_PROFILER_PLUGIN"
	preloadVariable   = "LD_PRELOAD"
	sanitizerVariable = "ASAN_OPTIONS"
)

// ways are the ways into a program.
type ways struct{ preload, plugin bool }

func parseAttach(text string) (ways, error) {
	switch strings.ToLower(settings.Unquote(text)) {
	case "", "auto":
		return ways{preload: true, plugin: true}, nil
	case "preload":
		return ways{preload: true}, nil
	case "plugin":
		return ways{plugin: true}, nil
	}
	return ways{}, fmt.Errorf("%s: %q is none of auto, preload and plugin", attachVariable, text)
}

// attach sets the variables that load collwatch, and returns the ways that it could take.
func attach(env *Environment, installation Installation, note func(string, ...any)) ways {
	taken, _ := parseAttach(env.Get(attachVariable))
	if obstacle := installation.whyNoPreload(); taken.preload && obstacle != "" {
		note("the preload cannot be used, so only NCCL's profiler plugin is: %s", obstacle)
		taken = ways{plugin: true}
	}
	setPreload(env, installation, taken.preload)
	switch plugin := env.Get(pluginVariable); {
	case !taken.plugin:
	case plugin == "" || strings.HasPrefix(filepath.Base(plugin), libraryName):
		env.Set(pluginVariable, marked(installation.Library))
	case taken.preload:
		taken.plugin = false
	default:
		taken.plugin = false
		note("%s is already %q and stays so; NCCL loads only one profiler plugin, so collwatch will not see its calls",
			pluginVariable, plugin)
	}
	env.Set("COLLWATCH_RUN_ID", strings.ToLower(rand.Text()[:16]))
	offerPackage(env, installation)
	return taken
}

// marked lets a process that has got the path, and no settings, know that they were lost.
func marked(path string) string { return filepath.Dir(path) + settings.RunMark + filepath.Base(path) }

// offerPackage lets every Python import collwatch.
func offerPackage(env *Environment, installation Installation) {
	env.Set("COLLWATCH_LIBRARY", marked(installation.Library))
	if installation.Bootstrap != "" {
		rest := slices.DeleteFunc(splitList(env.Get("PYTHONPATH"), ":"),
			func(folder string) bool { return folder == installation.Bootstrap })
		env.Set("PYTHONPATH", strings.Join(append([]string{installation.Bootstrap}, rest...), ":"))
	}
}

func isPreloadSeparator(r rune) bool { return r == ':' || r == ' ' }

func (i Installation) whyNoPreload() string {
	switch {
	case i.Preload == "":
		return preloadName + " is not beside " + i.Library
	case strings.ContainsFunc(i.Preload, isPreloadSeparator):
		return fmt.Sprintf("%s cannot hold the space or colon in %q", preloadVariable, i.Preload)
	}
	return ""
}

// setPreload puts the preload first, since others that wrap dlsym would pass it by. It replaces
// that of a collwatch run around this one.
func setPreload(env *Environment, installation Installation, wanted bool) {
	before := strings.FieldsFunc(env.Get(preloadVariable), isPreloadSeparator)
	list := slices.DeleteFunc(slices.Clone(before), func(path string) bool { return filepath.Base(path) == preloadName })
	if wanted {
		list = slices.Insert(list, 0, marked(installation.Preload))
		// AddressSanitizer refuses to start unless it comes first, lest it miss malloc, which is not wrapped here.
		env.extend(sanitizerVariable, ":", "verify_asan_link_order=0")
	}
	if !slices.Equal(list, before) {
		env.Set(preloadVariable, strings.Join(list, ":"))
	}
}
