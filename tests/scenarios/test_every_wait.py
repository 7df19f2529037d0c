"""The waits of unmodified programs that NCCL's profiler interface does not show."""

import re
import shutil

import pytest
from support.process import eventually
from support.scenario import (
    ENDED_BY_COLLWATCH,
    SLACK,
    TIMEOUT,
    assert_clean,
    assert_ended,
    assert_timed_out,
    lateness,
    needs_nccl,
    printed_verdicts,
    simulated,
    variants,
)


@simulated
@pytest.mark.parametrize(("command", "words"), [("eager_hang", "all_reduce #3"), ("skipped_replay 10", "replay 10")])
def test_an_old_nccl_is_watched(scenario, command, words):
    job = scenario.run(command, ranks=2, env={"SIM_NCCL_VERSION": 22105})
    assert_timed_out(job[0], words)
    assert scenario.blamed() == ("absent", [1])
    assert "not watched" not in job.stderr


@variants("how", ["variable", "default_name", pytest.param("nccl_conf", marks=pytest.mark.gpu_only)])
def test_a_sites_profiler_works_too(scenario, build, launch, machine, tmp_path, how):
    needs_nccl(machine, (2, 28), "this profiler")
    profiler = shutil.copy(build.file("sim/librecorder.so"), tmp_path / "libnccl-profiler.so")
    (tmp_path / "nccl.conf").write_text(f"NCCL_PROFILER_PLUGIN={profiler}\n")
    env = {
        "variable": {"NCCL_PROFILER_PLUGIN": profiler},
        "default_name": {"LD_LIBRARY_PATH": f"{launch.env['LD_LIBRARY_PATH']}:{tmp_path}"},
        "nccl_conf": {"NCCL_CONF_FILE": tmp_path / "nccl.conf"},
    }[how]
    job = scenario.run("hang_beside_profiler", ranks=2, env=env | {"SCENARIO_LIBRARY": profiler})
    assert_timed_out(job[0], "all_reduce #2")
    assert "AllReduce" in job[0].value("profiled")


@pytest.mark.parametrize(("argument", "ranks"), [("alone", 1), ("together", 2)])
def test_a_kernel_of_the_programs_own_spins(scenario, argument, ranks):
    job = scenario.run(f"own_kernel_spins {argument}", "--warn=1", "--timeout=5", ranks=ranks)
    job.wait_for("warning: .*cuStreamSynchronize")
    job.wait_for("verdict: .*stuck in a kernel that is not NCCL's")
    assert scenario.collwatch("health").code == 1
    # It has no deadline.
    with pytest.raises(AssertionError, match="still running"):
        job[0].wait(5)
    job.post("go")
    job.wait_for("all clear")
    eventually(lambda: scenario.collwatch("health").code == 0, "health to recover")
    job.post("leave")
    assert_clean(job, tolerating=("warning", "verdict: unknown: "))
    assert all(culprits == [] for _, culprits in printed_verdicts(job.stderr))


@simulated
def test_the_progress_timeout_ends_a_spinning_kernel(scenario):
    job = scenario.run("own_kernel_spins", f"--progress-timeout={TIMEOUT}", ranks=2)
    assert_ended(job)
    assert "a kernel that is not NCCL's" in scenario.diagnose()["summary"]


@simulated
def test_status_says_how_long_since_any_progress(scenario):
    job = scenario.run("every_rank_in_its_loader", ranks=2)

    def since_progress():
        status = scenario.collwatch("status", "--json")
        return status.code == 0 and re.search(r'"since_progress_ms": *(\d+)', status.stdout)

    job.wait_for("stuck_at=")
    eventually(lambda: (found := since_progress()) and int(found[1]) > 1500 * TIMEOUT, "the time to grow")
    assert "PROGRESS" in scenario.collwatch("status").stdout
    job.post("go")
    assert_clean(job)


@simulated
def test_a_quiet_job_is_warned_of_once_and_runs_on(scenario):
    job = scenario.run("every_rank_in_its_loader", "--warn=1", ranks=2)
    job[0].wait_for("warning: unknown: .*ranks 0, 1 have finished nothing")
    job[0].wait_for("stack: +rank")
    assert scenario.collwatch("health").code == 0
    assert scenario.status()["verdict"]["kind"] == "unknown"
    job.post("go")
    assert_clean(job)
    assert len(job.lines("warning")) == 1


@simulated
def test_the_progress_timeout_acts(scenario):
    timeout = 4
    job = scenario.run("every_rank_in_its_loader", f"--progress-timeout={timeout}", ranks=3)
    assert_ended(job)
    assert -0.1 < min(lateness(process, timeout) for process in job) < SLACK
    assert "COLLWATCH_PROGRESS_TIMEOUT" in job.lines("timeout")[0]
    assert scenario.blamed() == ("unknown", [])


@simulated
def test_the_verdict_stands_when_the_idle_culprit_times_out_first(scenario, tmp_path):
    # As on another host, it cannot read its peers' records.
    culprit = {"COLLWATCH_PROGRESS_TIMEOUT": 8, "COLLWATCH_RECORD_DIR": tmp_path / "elsewhere"}
    job = scenario("absent_rank", ranks=4, timeout=60, env={"COLLWATCH_WARN": 4}, rank_env={2: culprit})
    assert_ended(job)
    assert "COLLWATCH_PROGRESS_TIMEOUT" in job[2].lines("timeout")[0]
    assert {line.split(":")[0] for line in job.lines("verdict")} == {"absent"}


@simulated
@pytest.mark.parametrize("where", ["peers", "phase"])
def test_progress_anywhere_or_a_phase_keeps_the_job_alive(scenario, where):
    job = scenario.run(
        f"progress_elsewhere {where}", "--progress-timeout=3", ranks=3, env={"SCENARIO_TIMEOUT_MS": 3000}
    )
    assert_clean(job)


@pytest.mark.parametrize(("work", "notes"), [("ends", 0), ("lasts", 1)])
def test_the_drain_comes_before_any_capture(scenario, work, notes):
    job = scenario.run(f"unhooked_capture_with_work_pending {work}")
    assert_clean(job)
    assert ["capturing with work still pending" in note for note in job.lines("note")] == [True] * notes


@variants("how", ["runtime", "per_thread", "updated", "first_version"])
def test_a_graph_is_watched_whole_with_no_node_added(scenario, how):
    job = scenario(f"own_all_reduce_in_graph {how}", ranks=2, way="preload", env={"COLLWATCH_GPU_DUMP": "off"})
    assert_timed_out(job[0], "replay 3")
    verdict = scenario.diagnose()
    assert (verdict["culprits"], [suspect["rank"] for suspect in verdict["suspects"]]) == ([], [1])


def test_a_replay_that_is_queued_is_seen(scenario):
    job = scenario("replay_queued_behind_kernel", ranks=2, way="preload")
    assert_ended(job)
    assert scenario.blamed() == ("device_stall", [1])


def test_the_peer_of_a_nonblocking_communicator_dies(scenario):
    job = scenario("nonblocking_peer_dies", ranks=2, way="preload", timeout=4, env={"COLLWATCH_STORE": "off"})
    assert job[0].wait().code == ENDED_BY_COLLWATCH
    assert ["world" in line for line in job.lines("NCCL error")] == [True]


@variants("how", ["eager", "replay"])
def test_abort_makes_an_unmodified_programs_calls_fail(scenario, machine, how):
    needs_nccl(machine, (2, 28), "ncclCommRevoke")
    job = scenario(f"abort_unmodified {how}", ranks=2, way="preload", env={"COLLWATCH_ACTION": "abort"}).wait()
    assert job.codes == [0, 0]
    assert -0.1 < float(job[0].value("released")) - float(job[0].value("stuck_at")) - TIMEOUT < SLACK


@simulated
def test_a_call_that_is_not_wrapped_gives_no_wrong_count(scenario):
    job = scenario("unknown_call", ranks=3, way="preload")
    job.wait_for("running=")
    job.wait_for("note: .*ncclFutureAllReduce")
    eventually(lambda: "not fully watched" in scenario.collwatch("status").stdout, "status to say so")
    job.post("go")
    assert_ended(job[:2])
    assert scenario.blamed() == ("unknown", [])


@simulated
@pytest.mark.parametrize(("attach", "way"), [("auto", "the preload"), ("plugin", "NCCL's profiler plugin")])
def test_one_rank_says_what_is_watched(scenario, attach, way):
    env = {"SIM_TRANSPORT": "nvlink"}  # where the plugin learns the peers of captured sends
    job = scenario.run("checksum_of_results", f"--attach={attach}", "--timeout=2m", ranks=3, env=env)
    assert_clean(job)
    (line,) = job.stderr.splitlines()
    assert re.fullmatch(rf"collwatch \[rank 0\]: watching: .* through {way}.* 2m.*", line)
