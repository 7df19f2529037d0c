"""Takes the watchdog's timeout. Two ranks serve one step, and idle until the file "plant" exists."""

import multiprocessing
import os
import sys
from multiprocessing.connection import wait
from types import SimpleNamespace

import torch  # noqa: F401 (once, for both ranks)


def start(rank: int) -> None:
    os.environ.update(TEST_RANK=str(rank), TEST_WORLD_SIZE="2")
    from sglang.srt.managers.scheduler import run_scheduler_process

    options = SimpleNamespace(tp_size=2, dist_init_addr=None, watchdog_timeout=float(sys.argv[1]))
    run_scheduler_process(options, rank, None)


def serve() -> None:
    ranks = [multiprocessing.Process(target=start, args=(rank,), daemon=True) for rank in range(2)]
    for rank in ranks:
        rank.start()
    wait([rank.sentinel for rank in ranks])
    for rank in ranks:
        rank.kill()
    sys.exit(1)
