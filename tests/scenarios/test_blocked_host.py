"""Calls that block on the host, the program's and collwatch's own."""

import signal

import pytest
from support.scenario import (
    ENDED_BY_COLLWATCH,
    SLACK,
    assert_timed_out,
    every_way,
    lateness,
    needs_nccl,
    simulated,
)


def test_blocked_creation_times_out(scenario):
    assert_timed_out(scenario("blocked_creation", ranks=2)[0], "ncclCommInitRank")


@every_way
def test_blocked_connection_times_out(scenario, way):
    assert_timed_out(scenario("blocked_connection", ranks=2, way=way)[0], "all_reduce #1", "world")


@every_way
def test_a_connection_blocked_in_a_capture_times_out(scenario, machine, way):
    needs_nccl(machine, (2, 22), "connecting in the first collective")
    assert_timed_out(scenario("blocked_connection capturing", ranks=2, way=way)[0], "capturing a launch", "world")


def test_blocked_destruction_times_out_and_names_the_graph(scenario):
    assert_timed_out(scenario("blocked_destruction")[0], "ncclCommDestroy", 'the live graph "holder"')
    assert scenario.diagnose()["graph"] == "holder"


@simulated
@pytest.mark.parametrize("call", ["cuEventQuery", "ncclCommGetAsyncError"])
def test_the_exit_comes_although_a_call_blocks(scenario, call):
    [process] = scenario(f"hang_while_blocked {call}")
    assert_timed_out(process, "all_reduce #2")
    assert process.value("call_blocked")


@simulated
def test_the_exit_comes_although_a_drain_hook_blocks(scenario):
    assert_timed_out(scenario("hang_while_blocked drain_hook")[0], "drain hook", "world")


@simulated
def test_the_exit_comes_although_the_store_blocks(scenario, redis_server):
    job = scenario("hang_while_blocked store", env={"COLLWATCH_STORE": redis_server.url})
    job.wait_for("ready=")
    redis_server.signal(signal.SIGSTOP)
    job.post("go")
    assert_timed_out(job[0], "all_reduce #2")


@simulated
def test_the_exit_comes_although_the_disk_blocks(scenario):
    [process] = scenario("hang_while_blocked disk")
    if process.wait_for(r"planted=(\d)").group(1) == "0":
        pytest.skip("this kernel cannot hold system calls for a seccomp listener")
    assert_timed_out(process, "all_reduce #2")


@simulated
def test_the_exit_comes_although_stderr_blocks(scenario):
    [process] = scenario("hang_while_blocked stderr").wait()
    assert process.code == ENDED_BY_COLLWATCH
    assert -0.1 < lateness(process) < SLACK
