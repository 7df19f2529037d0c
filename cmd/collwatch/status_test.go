package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/clustertest"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

type liveRank struct {
	*cluster.Member
	*clustertest.Local
}

// useEmptyHost points the commands and the ranks at places of the test's own.
func useEmptyHost(t *testing.T) {
	for _, name := range []string{"COLLWATCH_STORE", "COLLWATCH_RECORD_DIR", "COLLWATCH_JOB", "COLLWATCH_ATTEMPT"} {
		t.Setenv(name, "")
	}
	t.Setenv("TMPDIR", t.TempDir())
}

func startLiveJob(t *testing.T, name string) []liveRank {
	ranks := make([]liveRank, 2)
	for i := range ranks {
		local := clustertest.New(time.Second)
		local.Register("tp", i, len(ranks))
		env := storetest.Env("TMPDIR", os.Getenv("TMPDIR"), "COLLWATCH_RANK", strconv.Itoa(i))
		member, err := cluster.Join(cluster.Config{Store: os.Getenv("COLLWATCH_STORE"), Job: name, Getenv: env}, local)
		require.NoError(t, err)
		t.Cleanup(func() { member.Leave(nil, time.Minute) })
		ranks[i] = liveRank{member, local}
	}
	awaitOutput(t, "2 idle", "status", "--job", name)
	return ranks
}

// operate runs a command, and returns its exit code with its output and its error.
func operate(t *testing.T, args ...string) (int, string) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	if err := root.ExecuteContext(t.Context()); err != nil {
		return asExitError(err).code, out.String() + err.Error()
	}
	return 0, out.String()
}

func awaitOutput(t *testing.T, want string, args ...string) (code int, out string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		code, out = operate(t, args...)
		assert.Contains(c, out, want)
	}, 30*time.Second, 10*time.Millisecond)
	return code, out
}

func TestStatusFindsTheOnlyJobAndNamesItsCulprit(t *testing.T) {
	for name, setting := range map[string]string{"default directory": "", "redis": storetest.StartRedis(t).URL()} {
		t.Run(name, func(t *testing.T) {
			useEmptyHost(t)
			t.Setenv("COLLWATCH_STORE", setting)
			code, out := operate(t, "status")
			assert.Equal(t, exitNoJob, code, out)

			ranks := startLiveJob(t, "train")
			awaitOutput(t, "healthy: no stall among 2 ranks", "status")
			ranks[0].Stall(snapshot.AllReduce)
			code, out = awaitOutput(t, "absent: rank 1 never issued", "status")
			assert.Zero(t, code)
			assert.Contains(t, out, `job "train": 1 idle, 1 stalled`)

			_, out = operate(t, "status", "--json")
			var status struct {
				Job       string
				Verdict   struct{ Culprits []struct{ Rank int } }
				Processes []map[string]any
			}
			require.NoError(t, json.Unmarshal([]byte(out), &status))
			assert.Equal(t, "train", status.Job)
			assert.Equal(t, []struct{ Rank int }{{1}}, status.Verdict.Culprits)
			assert.Subset(t, status.Processes[0], map[string]any{"rank": 0.0, "state": "stalled", "collectives": 3.0})
		})
	}
}

func TestStatusListsSeveralJobsAndKeepsTheirNamesText(t *testing.T) {
	useEmptyHost(t)
	startLiveJob(t, "one")
	ranks := startLiveJob(t, "two\x1b[2J")
	code, out := operate(t, "status")
	assert.Equal(t, exitFailure, code)
	assert.Contains(t, out, `job "one"`)
	assert.Contains(t, out, `job "two\x1b[2J"`)

	ranks[0].Stall("\x1b[2J")
	_, out = awaitOutput(t, "1 stalled", "status", "--job", "two\x1b[2J")
	assert.NotContains(t, out, "\x1b")
}

func TestStatusOfALargeJobShowsTheOddOnesOut(t *testing.T) {
	job := &cluster.Status{Processes: make([]cluster.ProcessStatus, 1000)}
	for i := range job.Processes {
		job.Processes[i] = cluster.ProcessStatus{Rank: &i, Condition: cluster.Stalled}
	}
	job.Processes[900].Condition = cluster.Dead
	var out strings.Builder
	require.NoError(t, printStatus(&out, job))
	assert.Regexp(t, `DETAIL\n900 .* dead`, out.String())
	assert.Contains(t, out.String(), "and 968 more")
}

func TestHelpDoesNotShowTheStoresPassword(t *testing.T) {
	t.Setenv("COLLWATCH_STORE", "redis://:hunter2@127.0.0.1")
	_, out := operate(t, "status", "--help")
	assert.Contains(t, out, "--store")
	assert.NotContains(t, out, "hunter2")
}

func TestHealthFailsOnlyForAStallOrAFailure(t *testing.T) {
	useEmptyHost(t)
	requireHealth := func(wantCode int, want string, args ...string) {
		t.Helper()
		code, out := awaitOutput(t, want, append([]string{"health"}, args...)...)
		require.Equal(t, wantCode, code, out)
	}
	requireHealth(0, "healthy: no watched process")
	ranks := startLiveJob(t, "train")
	requireHealth(0, "healthy: watched processes: 2")
	ranks[0].Stall(snapshot.AllReduce)
	requireHealth(exitUnhealthy, "stalled: all_reduce makes no progress")
	requireHealth(0, "no watched process", "--job", "another")
	ranks[0].Finish()
	requireHealth(0, "healthy: watched processes: 2")
	ranks[1].TurnOff("internal error: oops")
	requireHealth(0, "unwatched: watching is off: internal error: oops")
	ranks[0].Failed(protocol.Fail{Reason: "timeout"})
	requireHealth(exitUnhealthy, ": failed")
}

func TestExtendHoldsEveryRankAndSparesThemTheProbe(t *testing.T) {
	useEmptyHost(t)
	ranks := startLiveJob(t, "train")
	code, out := operate(t, "extend", "soon")
	assert.Equal(t, exitFailure, code)
	assert.Contains(t, out, "not a duration")

	ranks[0].Stall(snapshot.AllReduce)
	awaitOutput(t, "unhealthy", "health")
	awaitOutput(t, "deadlines put off for 30m0s; confirmed by 2 of 2", "extend", "30 min")
	for _, r := range ranks {
		assert.Equal(t, []protocol.Hold{{Source: "operator", For: 30 * time.Minute}}, r.Heard().Holds)
	}
	awaitOutput(t, "1 held", "status")
	awaitOutput(t, "healthy: watched processes: 2", "health")
	awaitOutput(t, "extension ended", "extend", "0")
	awaitOutput(t, "unhealthy", "health")
}

func TestServeGivesMetricsOnLoopbackAndOutlivesItsStore(t *testing.T) {
	useEmptyHost(t)
	server := storetest.StartRedis(t)
	t.Setenv("COLLWATCH_STORE", server.URL())
	ranks := startLiveJob(t, "a \"job\"\a")
	ranks[0].Stall(snapshot.AllReduce)
	awaitOutput(t, "1 stalled", "status")

	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	root, served := newRootCommand(), make(chan error, 1)
	root.SetArgs([]string{"serve", "--listen", "0"})
	root.SetOut(out)
	root.SetErr(io.Discard)
	go func() { served <- root.ExecuteContext(ctx); out.Close() }()
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "http://127.0.0.1:")
	scrape := func() string {
		response, err := http.Get(strings.Fields(line)[1])
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}

	metrics := scrape()
	assert.Contains(t, metrics, `collwatch_processes{attempt="",job_name="a \"job\"\\a",state="stalled"} 1`)
	assert.Regexp(t, `collwatch_culprit\{.*kind="absent".*rank="1"\} 1`, metrics)
	assert.Regexp(t, `collwatch_collectives_total\{.*rank="0"\} 3`, metrics)
	server.Stop()
	assert.Contains(t, scrape(), "collwatch_store_up 0")
	stop()
	require.NoError(t, <-served)

	code, refusal := operate(t, "serve", "--listen", "")
	assert.Equal(t, exitFailure, code)
	assert.Contains(t, refusal, "--listen")
}

func TestAFullStoreGivesUnknownAndItsCause(t *testing.T) {
	useEmptyHost(t)
	server := storetest.StartRedis(t)
	t.Setenv("COLLWATCH_STORE", server.URL())
	startLiveJob(t, "train")
	client := redis.NewClient(&redis.Options{Addr: server.Address})
	defer client.Close()
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())

	for _, job := range []string{"train", "never-heard-of"} {
		code, out := operate(t, "status", "--job", job)
		assert.Zero(t, code)
		assert.Regexp(t, "unknown: .*the store is full.*OOM", out)
	}
}

func TestVersionIsACommandToo(t *testing.T) {
	_, flag := operate(t, "--version")
	code, command := operate(t, "version")
	assert.Zero(t, code)
	assert.Equal(t, flag, command)
}
