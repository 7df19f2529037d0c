"""Who is at fault, as printed by the job and as diagnosed from its records, on both stores."""

import re
import signal
import socket
import time

import pytest
from support.process import eventually
from support.scenario import SLACK, TIMEOUT, WAYS, assert_clean, assert_ended, lateness, printed_verdicts, variants

CULPRIT = 2
SETUPS = [f"{way}-{store}" for way in WAYS for store in ("directory", "redis")]


def setups(*on_gpu, ways=("api", "plugin", "preload")):
    return variants("setup", on_gpu, *(name for name in SETUPS if name not in on_gpu and name.startswith(ways)))


@pytest.fixture
def start(request, setup, scenario, launch):
    """Starts a scenario the way and on the store that `setup` names."""
    way, store = setup.split("-")
    if store == "redis":
        launch.env["COLLWATCH_STORE"] = request.getfixturevalue("redis_server").url
    return lambda command, ranks=4, **options: scenario(command, ranks, way, **options)


@pytest.fixture
def assert_verdict(scenario):
    def check(job, kind, culprits, *words):
        verdict = scenario.diagnose()
        assert (verdict["kind"], [culprit["rank"] for culprit in verdict["culprits"]]) == (kind, culprits)
        assert (kind, culprits) in printed_verdicts(job.stderr)
        assert all(set(named) <= set(culprits) for _, named in printed_verdicts(job.stderr))
        assert all(word in job.stderr for word in words)
        return verdict

    return check


def without_culprit(job):
    return [process for rank, process in enumerate(job) if rank != CULPRIT]


@setups("api-directory", "plugin-directory", "preload-directory")
def test_a_rank_never_issues_the_collective(start, assert_verdict, machine, figure):
    job = start("absent_rank")
    assert_ended(job)
    last_gone = max(process.exited_at for process in job) - float(job[0].value("stuck_at")) - TIMEOUT
    figure("seconds from deadline until all ranks are gone", round(last_gone, 3))
    assert last_gone < SLACK
    verdict = assert_verdict(job, "absent", [CULPRIT], f"pid {job[CULPRIT].pid}", "all_reduce #4")
    gpu = int(machine.placement(CULPRIT, len(job))["LOCAL_RANK"])
    [culprit] = verdict["culprits"]
    assert (culprit["host"], culprit["pid"], culprit["gpu"]) == (socket.gethostname(), job[CULPRIT].pid, gpu)


@setups("preload-directory")
def test_a_rank_is_stuck_in_earlier_gpu_work(start, assert_verdict):
    job = start("device_stall")
    assert_ended(job)
    assert_verdict(job, "device_stall", [CULPRIT])


@setups()
@pytest.mark.parametrize("blow, kind", [(signal.SIGKILL, "dead"), (signal.SIGSTOP, "silent")], ids=["kill", "stop"])
def test_a_rank_is_killed_or_stopped(start, assert_verdict, blow, kind):
    job = start("lost_rank")
    job.wait_for("running=")
    # Time for its last work to reach the store.
    time.sleep(TIMEOUT / 2)
    job[CULPRIT].signal(blow)
    job.post("go")
    assert_ended(without_culprit(job))
    verdict = assert_verdict(job, kind, [CULPRIT])
    assert "all_reduce #3" in verdict["culprits"][0]["last_work"]


@setups()
@pytest.mark.parametrize("difference", ["operation", "count", "type", "root"])
def test_ranks_disagree(start, assert_verdict, difference):
    job = start(f"mismatch {difference}")
    assert_ended(job)
    sides = assert_verdict(job, "mismatch", [CULPRIT])["sides"]
    assert [side["ranks"]["count"] for side in sides] == [3, 1]
    assert sides[0]["operation"] != sides[1]["operation"]
    assert all(side["operation"] in job.stderr for side in sides)


@setups()
def test_uneven_all_to_all_sizes_are_no_mismatch(start, assert_verdict):
    job = start("transport_stall uneven_all_to_all")
    assert_ended(job)
    assert_verdict(job, "transport", [])


@setups("preload-directory")
@pytest.mark.parametrize("name", ["both_send_first", "opposite_orders"])
def test_ranks_wait_for_each_other(start, assert_verdict, name):
    job = start(name, ranks=2)
    assert_ended(job)
    assert sorted(suspect["rank"] for suspect in assert_verdict(job, "cycle", [])["suspects"]) == [0, 1]


@setups("preload-directory")
def test_a_cascade_is_traced_to_its_first_rank(start, assert_verdict, machine):
    job = start("cascade", ranks=4 if machine.is_gpu else 6)
    assert_ended(job)
    assert assert_verdict(job, "absent", [1])["waiting"]["count"] == len(job) - 1


@setups("preload-directory")
def test_a_rank_captures_what_its_peers_run(start, assert_verdict):
    job = start("capturing_rank", ranks=3)
    assert_ended(job)
    assert_verdict(job, "capturing", [CULPRIT])


@setups()
def test_everyone_arrived_and_nobody_finishes(start, assert_verdict):
    job = start("transport_stall")
    assert_ended(job)
    assert_verdict(job, "transport", [])


@setups()
def test_one_barrier_after_the_peers_have_exited(start, assert_verdict):
    timeout = 120
    job = start("one_barrier_too_many", timeout=timeout)
    assert [process.wait().code for process in without_culprit(job)] == [0, 0, 0]
    job.post("go")
    assert_ended([job[CULPRIT]])
    assert lateness(job[CULPRIT], timeout=0) < timeout / 10
    verdict = assert_verdict(job, "extra_call", [CULPRIT])
    assert "#4" in verdict["operation"]


@setups("api-directory")
def test_a_kernel_faults(start, assert_verdict):
    job = start("device_fault", ranks=3)
    assert_ended(job)
    assert_verdict(job, "device_fault", [CULPRIT])
    assert len(job[CULPRIT].lines("device fault")) == 1
    assert job[CULPRIT].lines("timeout") == []


@setups()
@pytest.mark.parametrize("attempt", ["1", "2"], ids=["same_attempt", "next_attempt"])
def test_a_restart_obeys_no_old_verdict(start, attempt):
    assert_ended(start("absent_rank", env={"COLLWATCH_JOB": "train", "COLLWATCH_ATTEMPT": "1"}))
    job = start("healthy_job", env={"COLLWATCH_JOB": "train", "COLLWATCH_ATTEMPT": attempt})
    job.wait_for("running=")
    time.sleep(TIMEOUT)
    job.post("go")
    assert_clean(job)


@setups()
def test_a_job_obeys_no_verdict_of_its_neighbour(start):
    healthy = start("healthy_job", env={"COLLWATCH_JOB": "healthy"})
    healthy.wait_for("running=")
    stuck = start("absent_rank", env={"COLLWATCH_JOB": "stuck"})
    assert_ended(stuck)
    assert ("absent", [CULPRIT]) in printed_verdicts(stuck.stderr)
    healthy.post("go")
    assert_clean(healthy)


@variants("way", [], "api", "plugin", "preload")
def test_peers_that_share_no_store_are_not_called_dead(scenario, launch, tmp_path, way):
    other_host = {"COLLWATCH_STORE": tmp_path / "other-store", "COLLWATCH_RECORD_DIR": tmp_path / "other-records"}
    job = scenario("eager_hang", ranks=2, way=way, rank_env={1: other_host})
    assert_ended(job[:1])
    assert lateness(job[0]) > -0.1
    assert all(printed == ("unknown", []) for printed in printed_verdicts(job.stderr))
    verdict = scenario.diagnose()
    assert (verdict["kind"], verdict["culprits"], verdict["unseen"]["count"]) == ("unknown", [], 1)


@setups()
def test_peers_wait_for_a_phase_within_its_budget(start):
    assert_clean(start("phase_within_budget"), tolerating=["warning"])


@setups()
def test_an_overrun_names_the_phase(start, assert_verdict):
    job = start("phase_overrun")
    assert_ended(job)
    budget_end = float(job[1].value("stuck_at")) + 1.5 * TIMEOUT
    assert min(process.exited_at for process in job) > budget_end - 0.1
    assert assert_verdict(job, "phase_overrun", [1], "checkpoint")["culprits"][0]["phase"] == "checkpoint"


@setups()
def test_positions_agree_between_a_replaying_and_an_eager_rank(start, assert_verdict):
    job = start("replay_against_eager then_hang", ranks=2)
    assert_ended(job)
    assert_verdict(job, "absent", [1], "all_reduce #62")


@setups("preload-directory")
def test_default_marks_cannot_tell_who_is_stuck_inside_a_replay(start, assert_verdict):
    job = start("compute_stuck_in_replay", ranks=2, env={"COLLWATCH_GPU_DUMP": "off"})
    assert_ended(job)
    verdict = assert_verdict(job, "unknown", [], "replay 4", "COLLWATCH_EXACT")
    assert verdict["graph"]
    assert verdict["replay"] == 4


@setups("preload-directory")
def test_exact_marks_name_the_rank_stuck_inside_a_replay(start, assert_verdict):
    job = start("compute_stuck_in_replay", ranks=2, env={"COLLWATCH_EXACT": "1"})
    assert_ended(job)
    assert_verdict(job, "device_stall", [1], "replay 4")


@setups()
def test_status_and_health_follow_a_live_job(start, scenario):
    job = start("late_peer", ranks=2, timeout=600, env={"COLLWATCH_WARN": "1s"})
    job[0].wait_for("warning: ")
    eventually(lambda: scenario.collwatch("health").code == 1, "health to fail")
    eventually(lambda: re.search("[Rr]ank 1.*all_reduce #2", scenario.collwatch("status").stdout), "the verdict")
    job.post("go")
    eventually(lambda: scenario.collwatch("health").code == 0, "health to recover")
    # The store's entries follow the records by up to a poll.
    eventually(lambda: "healthy: no stall" in scenario.collwatch("status").stdout, "status to recover")
    job.post("leave")
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 1 "))


@setups()
def test_extend_keeps_a_stalled_job_alive(start, scenario):
    job = start("late_peer", ranks=2, timeout=2 * TIMEOUT, env={"COLLWATCH_WARN": "1s"})
    # A verdict shows that both ranks have reached the store.
    job.wait_for("verdict: absent")
    extend = scenario.collwatch("extend", "10m")
    assert (extend.code, "confirmed by 2 of 2" in extend.stdout) == (0, True)
    time.sleep(2 * TIMEOUT)
    job.post("go")
    job.post("leave")
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 1 "))


@setups()
@pytest.mark.parametrize(
    ("fault", "kind", "culprits"), [("dead_link", "transport", []), ("extra_call", "mismatch", [2])]
)
def test_several_streams_on_one_communicator(start, assert_verdict, fault, kind, culprits):
    job = start(f"several_streams {fault}")
    assert_ended(job)
    assert "#22" in assert_verdict(job, kind, culprits)["operation"]


@setups()
def test_all_to_all_splits_disagree(start, assert_verdict):
    job = start("uneven_splits", ranks=3)
    assert_ended(job)
    verdict = assert_verdict(job, "mismatch", [], "rank 1 sends 256 x float32, and rank 2 expects 1024")
    assert sorted(suspect["rank"] for suspect in verdict["suspects"]) == [1, CULPRIT]


@setups()
def test_a_launcher_ends_the_peers_of_a_rank_that_raised(start, scenario):
    job = start("raising_rank", timeout=600)
    for process in without_culprit(job):
        process.wait_for("stuck_at=")
    # Time for their wait to reach their records.
    time.sleep(TIMEOUT)
    job.post("go")
    job[CULPRIT].wait()
    job.signal(signal.SIGTERM)
    job.wait()
    verdict = scenario.diagnose()
    assert (verdict["kind"], [culprit["rank"] for culprit in verdict["culprits"]]) == ("exited", [CULPRIT])
