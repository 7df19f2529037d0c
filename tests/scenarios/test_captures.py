"""Captures and the drain."""

import pytest
from support.scenario import (
    SLACK,
    api_on_gpu,
    assert_clean,
    assert_timed_out,
    simulated,
    unless_the_driver_crashes,
    variants,
)


def lost(job):
    return [int(process.value("lost")) for process in job.wait()]


@variants(
    "way, mode",
    [("api", "global"), ("api", "thread_local"), ("api", "relaxed"), ("plugin", "global"), ("preload", "global")],
    ("plugin", "thread_local"),
    ("plugin", "relaxed"),
    ("preload", "thread_local"),
    ("preload", "relaxed"),
)
def test_no_capture_is_lost_after_warm_up(scenario, figure, way, mode):
    job = scenario(f"capture_after_warm_up {mode}", ranks=2, way=way)
    figure("captures lost of 1000, by rank", lost(job))
    assert lost(job) == [0, 0]
    assert_clean(job)


def test_control_a_naive_poller_loses_captures(scenario, figure):
    control = {"SCENARIO_ROUNDS": 200}
    job = unless_the_driver_crashes(lambda: scenario("capture_beside_naive_poller", ranks=2, way="bare", env=control))
    figure("captures lost of 200, by rank", lost(job))
    assert sum(lost(job)) > 0


def test_a_bracket_in_a_lost_capture_is_no_error(scenario):
    job = scenario("bracket_in_a_lost_capture")
    assert_clean(job)
    assert job.lines("note") == []


def test_drain_waits_for_another_group_stream_and_thread(scenario):
    assert_clean(scenario("drain_waits_for_other_group"))


@api_on_gpu
def test_a_long_capture_is_no_timeout(scenario, way):
    assert_clean(scenario("capture_outlasts_timeout", ranks=2, way=way))


@pytest.mark.parametrize("deadline", ["work", "own"])
def test_drain_gives_up_at_a_deadline_and_names_the_work(scenario, deadline):
    job = scenario(f"drain_ends_at_{deadline}_deadline", env={"COLLWATCH_ACTION": "report"})
    assert_clean(job, tolerating=("warning", "timeout", "verdict: device_stall: ") if deadline == "work" else ())
    assert -0.05 < float(job[0].value("overshoot")) < SLACK


def test_drain_returns_beside_busy_threads(scenario):
    assert_clean(scenario("drain_beside_busy_threads"))


@simulated
def test_drain_in_slices_is_not_starved_by_later_work(scenario):
    assert_clean(scenario("drain_in_slices_ignores_later_work"))


@pytest.mark.parametrize("state", ["pending", "just_finished"])
def test_capturing_advises_exactly_when_eager_work_is_pending(scenario, state):
    assert_clean(scenario(f"capture_with_work_{state}"))


@pytest.mark.parametrize("name", ["concurrent_captures", "drain_inside_own_capture"])
def test_no_capture_is_lost_or_left_open(scenario, name):
    assert_clean(scenario(name))


@api_on_gpu
def test_a_hang_is_seen_while_another_stream_captures(scenario, way):
    job = scenario("hang_beside_open_capture", ranks=2, way=way)
    assert_timed_out(job[0], "all_reduce #2", "world")


def test_a_drain_hook_tames_the_naive_poller(scenario, figure):
    job = scenario("capture_with_drain_hook", ranks=2)
    figure("captures lost of 1000, by rank", lost(job))
    assert lost(job) == [0, 0]
    assert_clean(job)
