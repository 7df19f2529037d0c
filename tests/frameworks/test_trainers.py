"""torchtitan, DeepSpeed and megatron-core themselves, under `collwatch run` with no threshold given.

trainers/build_kit.py makes the folder that TEST_TRAINER_KIT names. The ranks share one GPU.
"""

import json
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from support.inspection import Inspector, first_named
from support.job import free_port
from support.pairs import ratio
from support.source import marked_line

pytestmark = [
    pytest.mark.gpu_only,
    pytest.mark.skipif("TEST_TRAINER_KIT" not in os.environ, reason="needs a kit from trainers/build_kit.py"),
]

PROGRAMS = Path(__file__).parent / "trainers/programs"
START_LIMIT, STOCK, SHORT, FINISH_WITHIN = 180, 100, 20, 15
TITAN = (
    "titan.py --model.name=tiny --model.flavor=debugmodel --training.steps=4 --training.seq_len=64 "
    "--training.local_batch_size=2 --lr_scheduler.warmup_steps=1 --debug.seed=0 --metrics.log_freq=2"
)
QUICK_TITAN = f"{TITAN} --comm.train_timeout_seconds={SHORT}"


class Case(NamedTuple):
    program: str
    ranks: int
    fault: str = ""
    culprit: int = 1
    timeout: int = SHORT
    env: dict | None = None


HEALTHY = {
    "torchtitan": Case(f"{TITAN} --parallelism.tensor_parallel_degree=2 --debug.deterministic", 4),
    "deepspeed": Case("zero.py 3", 2),
    "megatron": Case("gpt.py 2 2", 4),
}
FAULTS = {
    "torchtitan_stock": Case(TITAN, 2, "loader", timeout=STOCK),
    # Without its pause for dumps, PyTorch ends the job before collwatch does.
    "torchtitan_first": Case(QUICK_TITAN, 2, "loader", env={"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 100}),
    "torchtitan_pipeline": Case(f"{QUICK_TITAN} --parallelism.pipeline_parallel_degree=2", 4, "loader"),
    "torchtitan_skip": Case(QUICK_TITAN, 3, "skip"),
    "deepspeed_loader": Case("zero.py 3", 2, "loader"),
    "deepspeed_branch": Case("zero.py 3", 3, "branch"),
    "deepspeed_skip": Case("zero.py 2", 3, "skip"),
    "deepspeed_save": Case("zero.py 2", 2, "save", 0),
    "megatron_loader": Case("gpt.py 2 2", 4, "loader", 3),
    "megatron_skip": Case("gpt.py 2 1", 4, "skip", 3),
}


def command(case):
    program, *arguments = case.program.split()
    place = ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    if program == "zero.py":
        launcher = ["deepspeed.launcher.runner", f"--num_gpus={case.ranks}", "--no_local_rank"]
    else:
        launcher = ["torch.distributed.run", f"--nproc-per-node={case.ranks}"]
    return [sys.executable, "-m", *launcher, *place, PROGRAMS / program, *arguments]


@pytest.fixture
def start(launch, build, tmp_path):
    def start(case, watched=True, env=None):
        run = [build.command, "run", "--on-verdict=cat > verdict.json", "--"] if watched else []
        variables = {"PYTHONPATH": os.environ["TEST_TRAINER_KIT"], "OMP_NUM_THREADS": 1, "TMPDIR": tmp_path}
        variables.update(GLOO_SOCKET_IFNAME="lo", TORCH_COMPILE_DISABLE=1, TORCHDYNAMO_DISABLE=1)
        if case.program.startswith("gpt.py"):
            variables["CUDA_DEVICE_MAX_CONNECTIONS"] = 1
        return launch.start([*run, *command(case)], variables | (case.env or {}) | (env or {}))

    return start


@pytest.mark.parametrize("name", FAULTS)
def test_a_hang_ends_with_its_rank_soon_after_the_frameworks_timeout(start, tmp_path, figure, name):
    case = FAULTS[name]
    job = start(case, env={"TEST_FAULT": f"{case.fault} {case.culprit}", "TEST_OWN_TIMEOUT": case.timeout})
    stuck_at = float(job.wait_for(r"stuck_at=([\d.]+)", START_LIMIT)[1])
    assert job.wait(case.timeout + 60).code == 75
    took = job.exited_at - stuck_at
    figure("seconds from the fault to the end", round(took, 1))
    assert took < case.timeout + FINISH_WITHIN
    assert len(re.findall("^collwatch", job.stderr, re.MULTILINE)) <= 12

    verdict, closing = json.loads((tmp_path / "verdict.json").read_text()), job.stderr.split("collwatch: ended: ")[1]
    assert [rank["rank"] for rank in verdict["culprits"] or verdict["suspects"][:1]] == [case.culprit]
    assert not re.search(r'"nccl-[0-9a-f]{8}"', closing)
    if case.fault == "loader":
        assert marked_line(PROGRAMS / "planted.py", "loader") in closing
        # The peers may have begun to wait a little before the fault.
        assert took > case.timeout - 2


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_is_silent_and_has_the_bare_loss(start, name):
    case = HEALTHY[name]
    bare, job = start(case, watched=False), start(case)
    assert (bare.wait(START_LIMIT).code, job.wait(START_LIMIT).code) == (0, 0)
    assert re.findall(r"^collwatch.*?: ([\w ]+): ", job.stderr, re.MULTILINE) == ["watching"]
    losses = [f"loss{rank}" for rank in range(case.ranks)]
    assert list(map(job.value, losses)) == list(map(bare.value, losses))


def test_inspect_names_the_stuck_rank_of_a_bare_torchtitan(build, launch, start, figure):
    inspector = Inspector(build, launch)
    job = start(Case(TITAN, 3), watched=False, env={"TEST_FAULT": "loader 1", **inspector.env})
    job.wait_for("stuck_at=", START_LIMIT)
    time.sleep(3)
    verdict = inspector.verdict(job.pid)
    figure("inspect", verdict["summary"])
    figure("RAS alone", inspector.verdict_of_ras_alone()["summary"])
    rank, lines = first_named(verdict)
    assert rank == 1 and marked_line(PROGRAMS / "planted.py", "loader") in lines
    assert job.running


@pytest.mark.measures
def test_seconds_a_step(start, tmp_path, figure):
    """The second bare job is the control. Run it with -n 0, so that each has the GPU to itself in its turn."""
    case, steps = Case(TITAN.replace("steps=4", "steps=80"), 2), range(1, 81)
    jobs = {name: start(case, name == "watched", {"TEST_TURNS": name}) for name in ("bare", "control", "watched")}
    took = {name: [] for name in jobs}
    for step in steps:
        for name in random.sample(list(jobs), len(jobs)):
            (tmp_path / f"{name}-{step}").touch()
            ranks = [jobs[name].wait_for(rf"^step{step}_{rank}=(.*)\n", START_LIMIT) for rank in range(case.ranks)]
            took[name].append(max(float(found[1]) for found in ranks))
    for name, own in took.items():
        figure(name, f"{statistics.median(own) * 1000:.1f} ms, {ratio(own, took['bare'])}")
    assert [job.wait().code for job in jobs.values()] == [0] * 3
    assert re.findall(r"^collwatch.*?: ([\w ]+): ", jobs["watched"].stderr, re.MULTILINE) == ["watching"]
