"""Jobs that take long and must be left alone."""

import signal
import time

from support.scenario import TIMEOUT, WAYS, api_on_gpu, assert_clean, assert_ended, every_way, simulated, variants


@api_on_gpu
def test_a_stopped_job_is_continued(scenario, way):
    job = scenario("late_peer", ranks=2, way=way, timeout=2 * TIMEOUT)
    job[0].wait_for("stuck_at=")
    time.sleep(0.2)
    job.signal(signal.SIGSTOP)
    time.sleep(2.5 * TIMEOUT)
    job.signal(signal.SIGCONT)
    # Still unfinished when the watchdog wakes, so that its age is what decides.
    time.sleep(0.3)
    job.post("go")
    job.post("leave")
    assert_clean(job)


@api_on_gpu
def test_a_long_healthy_queue_is_no_timeout(scenario, machine, way):
    assert_clean(scenario(f"long_healthy_queue {300 if machine.is_gpu else 3000}", ranks=2, way=way))


@variants("name, way", [("server_waiting_in_receive", "api")], *(("idle_server", way) for way in WAYS))
def test_a_waiting_server_is_healthy(scenario, name, way):
    job = scenario(name, ranks=2, way=way)
    job.wait_for("waited=")
    health = scenario.collwatch("health")
    assert (health.code, health.stdout.splitlines()[0]) == (0, "healthy: watched processes: 2")
    job.post("go")
    assert_clean(job)


@simulated
@every_way
def test_a_stall_that_clears_gets_one_warning_and_one_all_clear(scenario, way):
    job = scenario("late_peer", ranks=2, way=way, timeout=60, env={"COLLWATCH_WARN": "1s"})
    job[0].wait_for("warning: all_reduce #2")
    time.sleep(1.5)
    job.post("go")
    job[0].wait_for("all clear: ")
    job.post("leave")
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 1 "))
    assert len(job.lines("warning")) == len(job.lines("all clear")) == 1


@simulated
def test_a_timeout_can_be_turned_off_and_on_for_work_in_flight(scenario):
    job = scenario("timeout_changed_in_flight")
    assert_ended(job)
    assert job[0].value("survived")


@simulated
def test_a_backlog_of_streams_is_no_stall(scenario):
    assert_clean(scenario("a_stream_for_each_call", way="preload"))
