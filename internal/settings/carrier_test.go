package settings

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
)

// remote is what a launcher leaves of a run's variables, with a host's own.
func remote(run, own map[string]string) map[string]string {
	run["COLLWATCH_RUN_ID"] = "1"
	env := map[string]string{Carrier: Pack(func(name string) string { return run[name] }), "NCCL_PROFILER_PLUGIN": "/lib/./libcollwatch.so"}
	maps.Copy(env, own)
	return env
}

func TestSettingsArriveInTheCarrierAndYieldToAVariable(t *testing.T) {
	const command = "echo '%n' a+b=c,d >> \"$HOME/é\xff\"\n"
	env := remote(
		map[string]string{"COLLWATCH_TIMEOUT": "2 h", "COLLWATCH_WARN": "5", "COLLWATCH_EXACT": "'Yes'", "COLLWATCH_ON_VERDICT": command},
		map[string]string{"COLLWATCH_WARN": "7"})
	assert.Regexp(t, `^[\w./:=,+-]+$`, env[Carrier], "no shell may find anything to expand")
	got, err := load(Settings{}, env)
	require.NoError(t, err)
	assert.Equal(t, Settings{
		Policy: core.Policy{Warn: 7 * time.Second, Timeout: 2 * time.Hour}, TimeoutPinned: true, WarnChosen: true,
		Action: core.Exit, AbortGrace: 10 * time.Second, Exact: true, OnVerdict: command,
	}, got)
}

func TestNoSecretAndNoRankIsCarried(t *testing.T) {
	for _, run := range []map[string]string{
		{"COLLWATCH_STORE": "redis://user:hunter2@server"},
		{"COLLWATCH_STORE": "redis://user@server", "COLLWATCH_STORE_PASSWORD": "hunter2", "COLLWATCH_STORE_PASWORD": "hunter2", "COLLWATCH_RANK": "hunter2"},
	} {
		for own, action := range map[string]core.Action{"": core.Report, "COLLWATCH_STORE_PASSWORD": core.Exit} {
			env := remote(run, map[string]string{own: "set here"})
			assert.NotContains(t, env[Carrier], "hunter2")
			got, err := load(Settings{}, env)
			require.NoError(t, err)
			assert.Equal(t, "redis://user@server", got.Store)
			assert.Equal(t, action, got.Action)
		}
	}
	assert.NotContains(t, remote(map[string]string{"COLLWATCH_STORE": "redis//:hunter2@server"}, nil)[Carrier], "hunter2")
}

func TestAProcessThatRunReachedWithoutItsSettingsOnlyReports(t *testing.T) {
	for _, c := range []struct {
		env  map[string]string
		want core.Action
	}{
		{map[string]string{"LD_PRELOAD": "/lib/./libcollwatch-preload.so"}, core.Report},
		{map[string]string{"NCCL_PROFILER_PLUGIN": "/lib/./libcollwatch.so.1", Carrier: "cut off"}, core.Report},
		{map[string]string{"PYTHONPATH": "/lib/collwatch/python/bootstrap:/mine"}, core.Report},
		{map[string]string{"LD_PRELOAD": "/lib/./libcollwatch-preload.so", "COLLWATCH_ACTION": "exit"}, core.Exit},
		{map[string]string{"LD_PRELOAD": "/lib/libcollwatch-preload.so"}, core.Abort},
	} {
		got, err := load(Settings{Action: core.Abort}, c.env)
		require.NoError(t, err)
		assert.Equal(t, c.want, got.Action, c.env)
	}
}
