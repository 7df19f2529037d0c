"""collwatch ends only what is hopeless, signals only its job's members, and leaves the rest as it was."""

import ctypes
import os
import re
import shlex
import struct
from pathlib import Path

import pytest
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, printed_verdicts

pytestmark = pytest.mark.simulator_only

QUICK = ["--warn=1", "--timeout=3"]


@pytest.fixture
def start(build, launch, python):
    """start(scenario, ranks, ...) starts one `collwatch run` around a launcher, with a rendezvous of its own."""

    def start(scenario, ranks, *flags, policy="waits", env=None, around=lambda words: words):
        words = python("launcher", policy, ranks, *python("bystanders", *scenario.split()))
        job = launch([build.command, "run", *flags, "--", *around(words)], env={"RANK": None} | (env or {}))
        job[0].rendezvous = job.rendezvous
        return job[0]

    return start


@pytest.mark.parametrize(
    "how",
    [
        "save",
        "compute_and_save",
        "in_a_phase",
        "in_a_thread",
        "in_a_thread_that_computes",
        "in_a_child",
        "in_a_child_with_a_watchdog",
    ],
)
def test_a_hopeless_job_is_ended_early_only_once_its_checkpoint_is_whole(start, launch, how):
    run = start(f"saves_while_a_peer_exits {how}", 3, policy="kills", env={"SIM_TRANSPORT": "nvlink"})
    assert run.wait().code == ENDED_BY_COLLWATCH
    assert (launch.folder / "checkpoint").read_bytes() == b"x" * 10
    assert run.lines("timeout") == []


def test_another_job_of_the_same_name_is_neither_named_nor_killed(start):
    other = start("loads_data", 2, "--job=shared")
    eventually((other.rendezvous / "pid-1").exists, "the other job's rank 1")
    hung = start("lacks 1", 2, "--job=shared", *QUICK).wait()
    assert hung.value("codes") == "[75, -9]"
    (late,) = re.findall(r"killing rank 1 \(pid (\d+)\)", hung.stderr)
    assert f"pid={late}\n" in hung.stdout
    assert set(re.findall(r"culprit: .*pid (\d+)", hung.stderr)) == {late}
    (other.rendezvous / "loaded").touch()
    assert other.wait().value("codes") == "[0, 0]"


def test_a_hang_in_one_task_of_a_sweep_leaves_the_others(build, launch, python):
    step = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 3, "SLURM_NTASKS": 3}
    no_torchrun = dict.fromkeys(["RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"])
    tasks = launch(
        [build.command, "run", *QUICK, "--", *python("bystanders", "task_of_a_sweep")],
        3,
        step | no_torchrun,
        {task: {"SLURM_PROCID": task} for task in range(3)},
    )
    assert tasks[0].wait().code == ENDED_BY_COLLWATCH
    tasks.post("over")
    assert tasks.wait().codes == [ENDED_BY_COLLWATCH, 0, 0]
    assert not re.search("culprit:|killing|cancelling", tasks.stderr)


@pytest.mark.parametrize("pod", [0, 1])
def test_an_agent_that_has_a_rank_of_its_own_is_no_latecomer(start, pod):
    """Kubeflow gives torchrun's agent the pod's number as RANK."""
    run = start("lacks 1", 3, *QUICK, env={"RANK": pod, "WORLD_SIZE": 3}).wait()
    assert run.value("codes") == "[75, -9, 75]"
    assert set(re.findall(r"killing rank (\d)", run.stderr)) == {"1"}
    assert printed_verdicts(run.stderr)[-1] == ("absent", [1])


@pytest.mark.parametrize(("then", "code"), [("exit 3", 3), ("exit 0", 0), ("exit 1", ENDED_BY_COLLWATCH)])
def test_a_script_that_gets_over_a_hang_keeps_its_own_code(start, then, code):
    run = start("hangs", 2, *QUICK, around=lambda words: ["sh", "-c", f"{shlex.join(map(str, words))}; {then}"])
    assert run.wait().code == code
    assert run.value("codes") == "[75, 75]"


@pytest.fixture
def hanging_folder(tmp_path):
    """A file system that answers its first request, and no other, as a dead NFS server does."""
    folder, libc, device = tmp_path / "mount", ctypes.CDLL(None, use_errno=True), Path("/dev/fuse")
    folder.mkdir()
    if os.geteuid() != 0 or not device.exists():
        pytest.skip("mounting needs root and /dev/fuse")
    with device.open("r+b", buffering=0) as fuse:
        options = f"fd={fuse.fileno()},rootmode=40000,user_id=0,group_id=0"
        assert libc.mount(b"silent", bytes(folder), b"fuse", 0, options.encode()) == 0, os.strerror(ctypes.get_errno())
        request = fuse.read(1 << 20)
        protocol = struct.pack("=II", 7, 31).ljust(64, b"\0")
        fuse.write(struct.pack("=Ii8s", 16 + len(protocol), 0, request[8:16]) + protocol)
        yield folder
    detach = 2
    libc.umount2(bytes(folder), detach)


def test_a_record_folder_that_hangs_costs_neither_the_verdict_nor_the_end(start, hanging_folder):
    run = start("hangs", 2, "--warn=1", "--timeout=5", env={"COLLWATCH_RECORD_DIR": hanging_folder / "records"}).wait()
    assert (run.code, run.value("codes")) == (ENDED_BY_COLLWATCH, "[75, 75]")
    assert printed_verdicts(run.stderr)[-1] == ("absent", [1])
