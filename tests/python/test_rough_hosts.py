"""The Go runtime comes late into a process whose descriptors, limits and variables are the program's own."""

import pytest
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, assert_timed_out, simulated

pytestmark = simulated

GO_VARIABLES = {
    "GOMEMLIMIT": "4G",
    "GOGC": "1",
    "GOMAXPROCS": "5000",
    "GOTRACEBACK": "crash",
    "GODEBUG": "gctrace=1,inittrace=1,schedtrace=1,asyncpreemptoff=0",
}


@pytest.fixture
def run(build, launch, python):
    def start(*arguments, setup=":", ranks=1, **env):
        shell = ["bash", "-c", f'{setup}; exec "$@"', "bash"]
        return launch([*shell, build.command, "run", "--", *python("rough", *arguments)], ranks, env)

    return start


@pytest.mark.parametrize("store", ["directory", "redis"])
def test_a_host_that_reuses_descriptors_keeps_its_files_and_stays_watched(run, request, scenario, launch, store):
    if store == "redis":
        launch.env["COLLWATCH_STORE"] = request.getfixturevalue("redis_server").url
    [process] = run("reuses_descriptors", COLLWATCH_WARN=1, COLLWATCH_TIMEOUT=5)
    process.wait_for("^intact=")
    eventually(lambda: "all_reduce" in scenario.collwatch("status").stdout, "the store to show the stall")
    assert process.wait().code == ENDED_BY_COLLWATCH
    assert b'"state":"ended"' in next(launch.records.rglob("*.collwatch")).read_bytes()


def test_a_file_that_takes_the_number_of_standard_error_is_not_written_to(run, tmp_path):
    [process] = run("reuses_standard_error", COLLWATCH_TIMEOUT=2).wait()
    assert (process.code, process.value("number"), (tmp_path / "data").read_bytes()) == (ENDED_BY_COLLWATCH, "2", b"")


@pytest.mark.parametrize(
    ("limits", "watched"),
    [
        ("-s 1048576 -v 25000000", True),
        ("-s 1048576 -d 12000000", True),
        ("-s 256", True),
        ("-n 64", True),
        ("-d 150000", False),
        ("-d 1000000", False),
        ("-v 4000000", False),
    ],
)
def test_a_limit_is_the_programs_own(run, limits, watched):
    [process] = run("starts_threads", setup=f"ulimit {limits}").wait()
    assert (process.code, process.value("watched")) == (0, str(watched))
    assert watched or f"ulimit {limits[:2]}" in process.lines("note")[0]


@pytest.mark.parametrize("limit", ["AS", "DATA"])
def test_when_memory_runs_out_watching_ends_and_the_host_runs_on(launch, python, limit):
    process = launch.run(python("rough", "uses_up_its_memory", limit))
    assert (process.code, process.value("watching")) == (0, "False")
    assert "memory ran out" in process.lines("note")[0]


def test_the_jobs_go_variables_reach_it_and_mean_nothing_to_collwatch(run, build, launch):
    [process] = run("vfork_child_leaves", COLLWATCH_TIMEOUT=2, **GO_VARIABLES).wait()
    assert process.code == ENDED_BY_COLLWATCH
    assert [line for line in process.stderr.splitlines() if not line.startswith(("collwatch", "  "))] == []
    assert "in vfork_child_leaves" in process.stderr, "the helper must work too"
    seen = launch.run([build.command, "run", "--", "printenv", *GO_VARIABLES], GO_VARIABLES)
    assert seen.stdout.split() == list(GO_VARIABLES.values())


@pytest.mark.parametrize(("way", "context"), [("preload", "fork"), ("preload", "forkserver"), ("api", "fork")])
def test_a_forked_worker_that_returns_has_finished(run, launch, python, scenario, way, context):
    arguments = ("forks_a_worker", way, context)
    job = run(*arguments, ranks=2) if way == "preload" else launch(python("rough", *arguments), ranks=2)
    assert job[1].wait().value("code") == "0"
    conditions = {process["rank"]: process["state"] for process in scenario.status()["processes"]}
    assert conditions[1] == "exited"


def test_a_child_of_vfork_leaves_without_ending_its_parents_watch(run):
    assert_timed_out(run("vfork_child_leaves", COLLWATCH_TIMEOUT=2)[0], "all_reduce #2")
