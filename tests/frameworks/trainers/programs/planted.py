"""Lets a launcher's ranks share one GPU, and has one of them go wrong. Import it before the framework."""

import contextlib
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

RANK = int(os.environ["RANK"])
STEPS, FAULTY_STEP = 4, 3

os.environ.update(LOCAL_RANK="0", NCCL_HOSTID=f"host-{RANK}")


def show(**values: object) -> None:
    os.write(1, "".join(f"{name}={value}\n" for name, value in values.items()).encode())


def is_due(fault: str, step: int) -> bool:
    if due := os.environ.get("TEST_FAULT") == f"{fault} {RANK}" and step == FAULTY_STEP:
        show(stuck_at=time.monotonic())
    return due


def read_shard(step: int) -> None:
    if is_due("loader", step):
        time.sleep(3600)  # loader


@contextlib.contextmanager
def in_turn(step: int) -> Iterator[None]:
    """Jobs that are compared run one step at a time, when the test says so."""
    import torch

    name = os.environ.get("TEST_TURNS")
    while name and not Path(f"{name}-{step}").exists():
        time.sleep(0.001)
    began = time.perf_counter()
    yield
    if name:
        torch.cuda.synchronize()
        show(**{f"step{step}_{RANK}": time.perf_counter() - began})


def shorten_timeouts() -> None:
    """As torchtitan does after its first step."""
    from torch.distributed import distributed_c10d as c10d

    if seconds := os.environ.get("TEST_OWN_TIMEOUT"):
        for group in list(c10d._world.pg_map):
            c10d._set_pg_timeout(timedelta(seconds=int(seconds)), group)
