"""What a verdict shows of a C++ program and its GPU, and how it reaches those who must act."""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support.scenario import SLACK, assert_clean, assert_ended, printed_verdicts, simulated
from support.source import marked_line, places

SOURCE = Path(__file__).parent / "program/stuck.cpp"
LONG = {"SCENARIO_TIMEOUT_MS": 5000}


@pytest.mark.parametrize("fault", ["mutex", "spin"])
def test_the_stuck_line_of_a_cpp_program_is_shown(scenario, fault):
    job = scenario(f"stuck_on_host {fault}", ranks=3, timeout=5)
    assert_ended(job)
    verdict = scenario.diagnose()
    assert marked_line(SOURCE, fault) in job[0].stderr.split("stack:    rank 1\n")[1].splitlines()[0]
    assert marked_line(SOURCE, fault) in places(verdict["culprits"][0]["stack"])
    others = [places(stack["frames"]) for stack in verdict["stacks"] if "of" in stack]
    assert [marked_line(SOURCE, "the holder") in stack for stack in others] == [True] * (fault == "mutex")
    assert verdict["culprits"][0]["device"]["uuid"].startswith("GPU-")
    assert verdict["remedy"] == {"action": "retry"}


@simulated
@pytest.mark.skipif(os.geteuid() != 0, reason="it runs without root already")
def test_stacks_need_no_capability(build, launch):
    bare = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--securebits=+noroot,+noroot_locked"]
    job = launch([*bare, build.program("scenario"), "stuck_on_host", "spin"], ranks=2, env=LONG)
    job[0].wait_for(marked_line(SOURCE, "spin"))


@simulated
def test_without_the_helper_the_verdict_says_why(scenario, build, tmp_path):
    for library in build.library.parent.glob("libcollwatch*.so*"):
        shutil.copy(library, tmp_path, follow_symlinks=False)
    job = scenario("eager_hang", ranks=2, env={"LD_PRELOAD": tmp_path / build.library.name})
    assert_ended(job)
    assert f"rank 1: none, since cannot run {tmp_path}/collwatch-helper: no such file" in job[0].stderr


def test_a_cpp_program_reads_the_verdict(scenario):
    job = scenario("reads_the_verdict", ranks=3, timeout=60, env={"COLLWATCH_WARN": 1})
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 1 "))


@simulated
@pytest.mark.parametrize(
    ("command", "trouble", "words", "action"),
    [
        ("device_stall", "ecc", "uncorrected ECC errors: 2", "exclude"),
        ("device_stall", "lost", "fallen off the bus", "exclude"),
        ("device_stall", "hot", "throttled by heat", "retry"),
        ("device_stall", "hangs", "GPU 0 at 0000:A0:00.0", "retry"),
        ("transport_stall", "nvlink", "3 of its 4 NVLinks are up", "exclude"),
        ("absent_rank", "ecc", "GPU-simulated-a0 at 0000:A0:00.0", "retry"),
        ("mismatch count", "none", "GPU-simulated-a0", "stop"),
    ],
)
def test_only_broken_hardware_is_excluded(scenario, command, trouble, words, action):
    job = scenario(command, ranks=4, timeout=7, env={"COLLWATCH_WARN": 1}, rank_env={2: {"SIM_GPU_TROUBLE": trouble}})
    assert_ended(job)
    remedy = scenario.diagnose()["remedy"]
    assert words in job.stderr
    assert remedy["action"] == action
    if action == "exclude":
        assert (remedy["hosts"], [gpu["bus_id"] for gpu in remedy["gpus"]]) == ([os.uname()[1]], ["0000:A0:00.0"])


def launcher(build, ranks, ending):
    """A shell that starts the ranks, and then makes a noise and an exit code of its own."""
    rank = f"RANK=$rank WORLD_SIZE={ranks} {build.program('scenario')} eager_hang"
    return ["sh", "-c", f"for rank in $(seq 0 {ranks - 1}); do {rank} & done; wait; echo noise >&2; exit {ending}"]


@pytest.fixture
def run_job(build, launch, tmp_path):
    env = {"SCENARIO_WAY": "bare", "RENDEZVOUS_DIR": tmp_path, **LONG}
    return lambda *flags, ending=1: launch.run([build.command, "run", *flags, "--", *launcher(build, 3, ending)], env)


@simulated
def test_the_log_ends_with_the_verdict_and_the_evidence(run_job, scenario):
    process = run_job()
    before, after = process.stderr.split("noise\n")
    assert process.code == 75
    assert before.count("  culprit:  rank 1") == 1
    assert printed_verdicts(after) == [("absent", [1, 2])]
    evidence = after.splitlines()[-1].removeprefix("collwatch: evidence: ")
    assert scenario.collwatch("diagnose", evidence).stdout.startswith("absent: ranks 1, 2 never")


@simulated
def test_a_launcher_that_gets_over_it_keeps_its_success(run_job):
    process = run_job(ending=0)
    assert (process.code, process.stderr.endswith("noise\n")) == (0, True)


@simulated
def test_a_later_attempts_failure_is_its_own(build, launch, tmp_path):
    scenario = build.program("scenario")
    script = f"{scenario} lone_hang; {scenario} checksum_of_results; exit 3"
    process = launch.run([build.command, "run", "--timeout=1", "--", "sh", "-c", script], {"SCENARIO_WAY": "bare"})
    assert (process.code, process.lines("ended")) == (3, [])


@simulated
@pytest.mark.parametrize("action", ["exit", "report"])
def test_the_users_command_runs_once_for_the_job(scenario, tmp_path, action):
    hook = f"sleep 1; cat > {shlex.quote(str(tmp_path))}/verdict-$$; echo hooked >&2"
    job = scenario.run("absent_rank", "--on-verdict", hook, "--action", action, ranks=4, env=LONG)
    if action == "exit":
        assert_ended(job)
    else:
        time.sleep(5 + SLACK)
    (verdict,) = (json.loads(path.read_text()) for path in tmp_path.glob("verdict-*"))
    assert (verdict["kind"], verdict["culprits"][0]["rank"], verdict["remedy"]["action"]) == ("absent", 2, "retry")
    assert job.stderr.count("hooked") == 1


@simulated
@pytest.mark.slow
def test_a_command_that_hangs_is_killed_and_one_that_fails_is_reported(scenario):
    hangs, fails = (
        scenario.run("lone_hang", "--timeout=1", "--on-verdict", hook)[0] for hook in ("sleep 999", "false")
    )
    assert (fails.wait().code, hangs.wait().code) == (75, 75)
    assert "the --on-verdict command failed: exit status 1" in fails.lines("note")
    assert "the --on-verdict command was killed after 30s" in hangs.lines("note")


@simulated
@pytest.mark.skipif(subprocess.run("unshare --mount true", shell=True).returncode != 0, reason="needs a namespace")
def test_kubernetes_gets_a_termination_message(build, launch, tmp_path):
    (tmp_path / "dev").mkdir()
    log = tmp_path / "dev/termination-log"
    log.touch()
    script = (
        f"touch dev/null; mount --bind /dev/null dev/null; mount --rbind dev /dev; exec {build.program('scenario')} $0"
    )
    command = ["unshare", "--mount", "sh", "-c", script, "eager_hang"]
    job = launch(command, ranks=2, env={"KUBERNETES_SERVICE_HOST": "cluster"}).wait()
    assert job.codes == [75, 75]
    assert log.read_text().startswith("absent: rank 1 never issued all_reduce #3")


@pytest.mark.gpu_only
def test_a_dump_names_the_rank_and_its_kernel(scenario):
    job = scenario.run("compute_stuck_in_replay", ranks=3)
    assert_ended(job)
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("device_stall", [1])
    assert "rank 1 is stuck in the kernel test_spin" in job[0].stderr
