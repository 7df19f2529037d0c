package settings

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"90", "90s", "1.5m", " 90 S\r\n", "1m30s", "1 min 30 secs", `"90"`, "90000ms", "90.", "1.5 Minutes", "00:01:30", "0:01:30", "0-00:01:30"} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, 90*time.Second, got, text)
	}
	for _, text := range []string{"0", "0s", "OFF", "none"} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Zero(t, got, text)
	}
}

func TestWhatIsNoDurationIsQuotedBack(t *testing.T) {
	for _, text := range []string{"", "soon", "-5", "1,5m", "1m30", "5 parsecs", "1e3", "1 2", "10:00", "00:61:00", "0.0001", "99999999999999999999h"} {
		_, err := ParseDuration(text)
		assert.ErrorContains(t, err, `"`+text+`"`)
	}
}

func load(config Settings, env map[string]string) (Settings, error) {
	return Load(config, func(name string) string { return env[name] })
}

func TestDefaults(t *testing.T) {
	got, err := load(Settings{}, map[string]string{"COLLWATCH_TIMEOUT": " "})
	require.NoError(t, err)
	assert.Equal(t, Settings{
		Policy: core.Policy{Warn: 60 * time.Second, Timeout: 540 * time.Second}, Action: core.Exit, AbortGrace: 10 * time.Second,
		ServeAbove: 24 * time.Hour,
	}, got)
}

func TestTheEnvironmentWinsOverTheProgram(t *testing.T) {
	got, err := load(
		Settings{Policy: core.Policy{Warn: time.Second, Timeout: time.Hour}, Action: core.Abort, Exact: true, Store: "/a"},
		map[string]string{"COLLWATCH_TIMEOUT": "off", "COLLWATCH_ACTION": " Report", "COLLWATCH_EXACT": "No", "COLLWATCH_STORE": "/b"})
	require.NoError(t, err)
	assert.Equal(t, Settings{
		Policy: core.Policy{Warn: time.Second, Timeout: core.Off}, TimeoutPinned: true, WarnChosen: true,
		Action: core.Report, AbortGrace: 10 * time.Second, Store: "/b",
	}, got)
}

func TestAnUnreadableSettingIsNamed(t *testing.T) {
	for _, name := range []string{"WARN", "TIMEOUT", "ACTION", "ABORT_GRACE", "EXACT", "SERVING", "FAULT_TOLERANT", "DISABLE"} {
		_, err := load(Settings{}, map[string]string{"COLLWATCH_" + name: "banana"})
		require.ErrorContains(t, err, "COLLWATCH_"+name+`: "banana"`)
		assert.Equal(t, core.InvalidSetting, core.StatusOf(err))
	}
}

func TestSlurmsDays(t *testing.T) {
	got, err := ParseDuration("2-03:00:05")
	require.NoError(t, err)
	assert.Equal(t, 51*time.Hour+5*time.Second, got)
}

func TestServingIsChosenOrFollowsTheProgramsTimeout(t *testing.T) {
	for variable, want := range map[string]time.Duration{"": 24 * time.Hour, "SERVING=on": 1, "SERVING=off": 0, "TIMEOUT=7d": 0} {
		name, value, _ := strings.Cut(variable, "=")
		got, err := load(Settings{}, map[string]string{"COLLWATCH_" + name: value})
		require.NoError(t, err)
		assert.Equal(t, want, got.ServeAbove, variable)
	}
}

func TestMisspeltVariables(t *testing.T) {
	strays := Strays([]string{
		"COLLWATCH_TIMOUT=5", "COLLWATCH_TIMEOUT=5", "collwatch_warn=1", "COLWATCH_STORE=x", "COLLWATCH_TIMEOUT_SEC=1", "COLLWATCH_COLOUR=red",
		"COLLWATCH_RUN_ID=1", "PATH=/bin", "COLLWATCH=/opt", "COLLWATCH_SAID=1", NotedVariable + "=COLLWATCH_SAID",
	})
	var meant []string
	for _, name := range strays {
		_, suggestion, _ := strings.Cut(DescribeStray(name), "did you mean COLLWATCH_")
		meant = append(meant, suggestion)
	}
	assert.Equal(t, []string{"TIMEOUT?", "WARN?", "STORE?", "TIMEOUT?", ""}, meant, strays)
}

func TestTheManualListsEverySetting(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	var want, got []string
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(COLLWATCH_\\w+)` \\|([^|]*)\\|.*\\|([^|]*)\\|$").FindAllStringSubmatch(string(page), -1) {
		got, defaults[row[1]] = append(got, row[1]+" "+strings.Trim(row[2], " `")), strings.NewReplacer(" ", "", "`", "").Replace(row[3])
	}
	for _, setting := range All {
		if setting.private {
			continue
		}
		flag := ""
		if setting.Help != "" {
			flag = "--" + setting.Flag()
		}
		if want = append(want, setting.Variable()+" "+flag); setting.Default != "" {
			assert.Equal(t, setting.Default, defaults[setting.Variable()], setting.Name)
		}
	}
	assert.Equal(t, want, got)
}
