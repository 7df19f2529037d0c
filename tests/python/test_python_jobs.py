"""Servers, jobs that outlive a rank, and other waits that are easily misjudged."""

import signal
import time

import pytest
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, TIMEOUT, assert_clean, assert_timed_out, printed_verdicts, simulated

SERVING = {"COLLWATCH_SERVING": 1}
TWO_DAYS = 2 * 24 * 3600


@pytest.mark.parametrize(
    ("timeout", "env"),
    [(TIMEOUT, SERVING), pytest.param(TWO_DAYS, {"COLLWATCH_WARN": 1}, marks=simulated)],
    ids=["asked_for", "by_a_long_timeout"],
)
def test_workers_that_wait_for_a_request_are_idle(launch, python, scenario, timeout, env):
    job = launch(python("jobs", "server", timeout), ranks=3, env=env)
    job.wait_for("ready=")
    time.sleep(2.5 * TIMEOUT)
    health, status = scenario.collwatch("health"), scenario.status()
    assert (health.code, health.stdout.split(":")[0]) == (0, "healthy")
    assert (status["verdict"]["kind"], {process["state"] for process in status["processes"]}) == ("healthy", {"idle"})
    job.post("request")
    assert_clean(job)


@simulated
def test_without_serving_an_idle_root_is_absent(launch, python):
    job = launch(python("jobs", "server"), ranks=3).wait()
    assert ("absent", [0]) in printed_verdicts(job.stderr)


@simulated
@pytest.mark.parametrize(("blow", "kind"), [(signal.SIGKILL, "dead"), (signal.SIGSTOP, "silent")], ids=["kill", "stop"])
def test_a_lost_root_is_still_caught(launch, python, blow, kind):
    job = launch(python("jobs", "server"), ranks=3, env=SERVING)
    job.wait_for("ready=")
    time.sleep(TIMEOUT)
    job[0].signal(blow)
    assert [worker.wait().code for worker in job[1:]] == [ENDED_BY_COLLWATCH] * 2
    assert (kind, [0]) in printed_verdicts(job.stderr)


@simulated
def test_a_fault_tolerant_job_may_outlive_a_rank(launch, python):
    env = {"COLLWATCH_FAULT_TOLERANT": 1, "COLLWATCH_WARN": 1, "COLLWATCH_TIMEOUT": 600}
    job = launch(python("jobs", "survivors", "recover"), ranks=3, env=env)
    job[0].wait_for("verdict: dead")
    time.sleep(3 * TIMEOUT)
    job.post("recover")
    assert job.wait().codes == [0, 0, -signal.SIGKILL]


@simulated
def test_a_job_that_does_not_recover_ends_at_its_timeout(launch, python):
    env = {"COLLWATCH_FAULT_TOLERANT": 1, "COLLWATCH_WARN": 1, "COLLWATCH_TIMEOUT": 8}
    job = launch(python("jobs", "survivors", "never"), ranks=2, env=env)
    assert_timed_out(job[0], "all_reduce #2", timeout=8)


@simulated
@pytest.mark.parametrize("late_rank", [0, 1])
def test_a_job_that_starts_over_is_not_ended_for_the_failure_before(launch, python, build, late_rank):
    command = [build.command, "run", "--action=abort", "--", *python("jobs", "starts_over", late_rank)]
    job = launch(command, ranks=2).wait()
    assert (job.codes, [rank.value("failures") for rank in job]) == ([0, 0], ["3", "3"])


def test_an_untimed_replay_hides_no_hang_on_another_stream(launch, python):
    job = launch(python("jobs", "untimed_replay_beside_a_hang"), ranks=2)
    assert_timed_out(job[1], 'all_reduce #1 in group "world"')


@simulated
def test_of_two_ranks_neither_is_blamed_for_a_skipped_batch(launch, python, scenario):
    job = launch(python("jobs", "skipped_batch"), ranks=2).wait()
    assert job.codes == [ENDED_BY_COLLWATCH, 0]
    assert set(map(str, printed_verdicts(job.stderr))) == {str(("unknown", []))}
    verdict = scenario.diagnose()
    assert "either rank 0 made a call too many, or rank 1 one too few" in verdict["summary"]
    assert (verdict["culprits"], [suspect["rank"] for suspect in verdict["suspects"]]) == ([], [0, 1])


@pytest.fixture
def on_small_disk(launch, tmp_path):
    """on_small_disk(command) is that command where the store and the records share 256 KiB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    script = f"mount -t tmpfs -o size=256k small {disk} && echo mounted && exec sleep 600"
    holder = launch.start(["unshare", "--map-root-user", "--mount", "sh", "-c", script])
    eventually(lambda: holder.stdout or not holder.running, "the mount")
    if not holder.running:
        pytest.skip(f"cannot mount a file system here: {holder.stderr}")
    launch.env.update(COLLWATCH_STORE=str(disk / "store"), COLLWATCH_RECORD_DIR=str(disk / "records"))
    return lambda *command: [
        "nsenter",
        f"--target={holder.pid}",
        "--user",
        "--mount",
        "--preserve-credentials",
        *command,
    ]


@simulated
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_full_disk_gives_unknown_and_its_cause(launch, python, build, on_small_disk, tmp_path, when):
    fill = on_small_disk("cp", "/dev/zero", tmp_path / "disk/filler")

    def says(command):
        return launch.run(on_small_disk(build.command, command)).stdout

    if when == "before":
        launch.run(fill)
    job = launch(on_small_disk(*python("jobs", "idles")), ranks=2, env={"COLLWATCH_WARN": 1})
    job.wait_for("ready=")
    if when == "after":
        eventually(lambda: "2 idle" in says("status"), "both ranks to report")
        launch.run(fill)
        job.signal(signal.SIGKILL)
    for command in ["health", "diagnose"] + ["status"] * (when == "before"):
        eventually(lambda command=command: "no space left" in says(command), f"{command} to name the cause", 30)
        assert says(command).startswith("unknown: ")
    assert when == "after" or all(rank.running for rank in job)
