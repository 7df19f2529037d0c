"""The verdict shows the line that is stuck, live and afterwards."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.process import eventually
from support.scenario import SLACK, assert_clean, assert_ended, simulated
from support.source import marked_line, places

PROGRAM = Path(__file__).parent / "programs/stuck.py"
LIMITS = ["--warn=2", "--timeout=7"]


@pytest.fixture
def run(build, launch):
    def start(*arguments, flags=LIMITS, ranks=3, env=None, python=sys.executable):
        return launch([build.command, "run", *flags, "--", python, PROGRAM, *arguments], ranks, env)

    return start


@pytest.mark.parametrize(
    ("fault", "other"), [("sleep", None), ("lock", "the holder"), ("gil", None), ("loader", "the worker")]
)
def test_the_stuck_line_is_shown(run, scenario, launch, fault, other):
    job = run("hang", fault)
    assert_ended(job)
    at_warn, verdict = job[0].stderr.split(": timeout: ")[0].split(": failure: ")[0], scenario.diagnose()
    culprit, *others, waiters = verdict["stacks"]
    assert marked_line(PROGRAM, fault) in at_warn.split("stack:    rank 1\n")[1].splitlines()[0]
    assert marked_line(PROGRAM, fault) in places(verdict["culprits"][0]["stack"])
    assert culprit["frames"] == verdict["culprits"][0]["stack"]
    assert (waiters["ranks"]["ranks"], waiters["role"]) == ("0,2", "waiting")
    assert marked_line(PROGRAM, "waits") in places(waiters["frames"])
    assert [places(stack["frames"])[0] for stack in others] == ([marked_line(PROGRAM, other)] if other else [])
    assert other is None or marked_line(PROGRAM, other) in at_warn
    assert not any(b"never be recorded" in path.read_bytes() for path in launch.records.rglob("*.collwatch"))


def pythons():
    """Those of 3.9 to 3.14 that this machine has."""
    found = {}
    for minor in range(9, 15):
        name = f"python3.{minor}"
        for path in [shutil.which(name), *Path.home().glob(f".pyenv/versions/*/bin/{name}")]:
            if path and subprocess.run([path, "-c", "import ctypes"], capture_output=True).returncode == 0:
                found[name] = path
    return found


@simulated
@pytest.mark.parametrize("python", pythons().items(), ids=lambda item: item[0])
def test_every_python_is_read_with_its_lock_held(run, python):
    job = run("hang", "gil", python=python[1], ranks=2)
    job[0].wait_for(marked_line(PROGRAM, "gil"))


@simulated
def test_with_no_culprit_the_odd_stack_is_a_suspect(run, scenario):
    job = run("everyone_idles", flags=["--warn=2", "--progress-timeout=5"], ranks=4)
    assert_ended(job)
    assert (scenario.blamed(), scenario.suspected()) == (("unknown", []), [1])
    assert marked_line(PROGRAM, "sleep") in job.stderr


@simulated
@pytest.mark.parametrize(
    ("script", "why"),
    [("exec sleep 3600", "did not finish in time"), ("kill -9 $$", "failed"), ("kill -STOP $PPID", "did not finish")],
    ids=["hangs", "dies", "stops the helper"],
)
def test_a_stack_reader_in_trouble_delays_no_deadline(run, launch, tmp_path, script, why):
    (tmp_path / "py-spy").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "py-spy").chmod(0o755)
    job = run("hang", "sleep", env={"PATH": f"{tmp_path}:{launch.env['PATH']}"})
    job[0].wait_for("warning: ")
    warned = time.monotonic()
    assert_ended(job)
    assert job[0].exited_at - warned < 5 + SLACK / 2
    assert why in job[0].stderr.split("stack:    rank 1: none, since ")[1].splitlines()[0]


@simulated
def test_the_host_never_learns_of_the_helper(run):
    job = run("minds_its_children", flags=["--warn=1"], ranks=2)
    job[0].wait_for("in minds_its_children")
    job.post("go")
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 1 "))
    assert job.stdout == ""


def test_an_ended_rank_leaves_no_worker_on_the_gpu(run):
    job = run("hang", "loader", ranks=2)
    assert_ended(job)
    worker = Path("/proc", (job.rendezvous / "worker").read_text(), "maps")
    eventually(lambda: not worker.exists() or not worker.read_text(), "the worker to be gone", timeout=SLACK)


def test_a_program_reads_the_verdict(run, machine):
    # On a busy GPU, making the communicator takes seconds, and would get a verdict of its own.
    job = run("reads_the_verdict", flags=[f"--warn={15 if machine.is_gpu else 2}"])
    job[0].wait_for("function=")
    job[2].wait_for("function=")
    job.post("go")
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 1 "))
    shown = [job[2].value(name) for name in ("before", "kind", "culprits", "text", "function")]
    assert shown == ["None", "absent", "[1]", "absent", "reads_the_verdict"]
    assert [": verdict: " in process.stderr.split("all clear")[-1] for process in job[::2]] == [False, False]
