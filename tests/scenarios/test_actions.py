"""The actions exit, abort and report, and the settings that choose them."""

import re

import pytest
from support.scenario import (
    ENDED_BY_COLLWATCH,
    SLACK,
    TIMEOUT,
    assert_ended,
    assert_timed_out,
    every_way,
    lateness,
    simulated,
    variants,
)

ABORT = {"COLLWATCH_ACTION": "abort"}


@every_way
def test_exit_ends_every_rank_at_the_deadline(scenario, machine, figure, way):
    job = scenario("eager_hang", ranks=2, way=way)
    assert_timed_out(job[0], "all_reduce #3", 'group "world"', "waiting for peers")
    figure("seconds from deadline to exit", lateness(job[0]))
    assert re.search(r"^collwatch \[rank 0\]: timeout: .* for \d+\.\ds .* is 2s$", job.stderr, re.MULTILINE)
    assert lateness(job[0]) < (1.0 if machine.is_gpu else SLACK)
    assert_ended(job)


@variants(
    "name, ranks, exact",
    [("abort_by_hook", 1, 0), ("abort_by_comm", 2, 0), ("abort_with_live_graph", 2, 0)],
    ("abort_with_live_graph", 2, 1),
    ("abort_by_notice", 1, 0),
)
def test_abort_releases_the_program_and_its_check_fails(scenario, figure, name, ranks, exact):
    job = scenario(name, ranks, env=ABORT | {"COLLWATCH_EXACT": exact}).wait()
    assert job.codes == [0] * ranks
    late = float(job[0].value("released")) - float(job[0].value("stuck_at")) - TIMEOUT
    figure("seconds from deadline to release", round(late, 3))
    assert -0.1 < late < SLACK


@variants("way", [], "api", "plugin")
def test_abort_with_no_way_to_release_exits_at_once(scenario, way):
    job = scenario("eager_hang", ranks=2, way=way, env=ABORT)
    assert_timed_out(job[0], "all_reduce #3")


@simulated
@pytest.mark.parametrize("hook", ["blocks", "returns", "throws"])
def test_abort_that_frees_nothing_exits_after_the_grace(scenario, hook):
    job = scenario(f"abort_that_frees_nothing {hook}", timeout=1, env=ABORT | {"COLLWATCH_ABORT_GRACE": "1s"})
    assert_timed_out(job[0], "all_reduce #2", timeout=2)
    assert ("a release hook threw: no way out" in job.stderr) == (hook == "throws")


@simulated
def test_report_prints_each_stall_and_keeps_watching(scenario):
    job = scenario("report_and_go_on", timeout=1, env={"COLLWATCH_ACTION": " Report "}).wait()
    assert job.codes == [0]
    assert [line.split(" in ")[0] for line in job.lines("timeout")] == ["all_reduce #2", "all_reduce #3"]


@simulated
@pytest.mark.parametrize(
    "argument, action, code, errors",
    [("", "exit", ENDED_BY_COLLWATCH, 1), ("check", "report", 0, 1), ("nonblocking", "exit", 0, 0)],
)
def test_asynchronous_nccl_errors(scenario, argument, action, code, errors):
    job = scenario(f"asynchronous_error {argument}", timeout=60, env={"COLLWATCH_ACTION": action}).wait()
    assert job.codes == [code]
    assert ["world" in line for line in job.lines("NCCL error")] == [True] * errors
    assert job.lines("timeout") == []


@simulated
@pytest.mark.parametrize("typed, seconds", [("1", 1), (" 1.5s ", 1.5), ("0.02M", 1.2), ("800 ms", 0.8)])
def test_timeout_is_read_as_people_type_it(scenario, typed, seconds):
    job = scenario("lone_hang", env={"COLLWATCH_TIMEOUT": typed, "COLLWATCH_ACTION": "EXIT"})
    assert_timed_out(job[0], "rendezvous", "COLLWATCH_TIMEOUT is", timeout=seconds)
