"""Takes RANKS and REPLICAS. It serves three steps, idles until the file "plant" exists, and serves until "finish"."""

import multiprocessing
import os
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path
from types import SimpleNamespace

from vllm.v1.engine.core import GRACE, EngineCoreProc


def run_engine_core(size: int, replica: int, instance: int) -> None:
    parallel = SimpleNamespace(
        world_size=size,
        nnodes=1,
        data_parallel_index=replica,
        data_parallel_size=1,
        data_parallel_size_local=1,
        distributed_executor_backend="mp" if size > 1 else "uni",
    )
    core = EngineCoreProc(SimpleNamespace(parallel_config=parallel, instance_id=instance))
    try:
        for _ in range(3):
            core._process_engine_step()
        os.write(1, f"core_{replica}={os.getpid()}\n".encode())  # in one piece, beside other processes
        while not Path("plant").exists():
            time.sleep(0.02)
        while not Path("finish").exists():
            core._process_engine_step()
    except (OSError, EOFError):
        core.shutdown(0)
    core.shutdown(GRACE)


def serve() -> None:
    """It exits with 0 as soon as a core has ended, for whatever reason."""
    size, replicas = map(int, sys.argv[1:])
    cores = [multiprocessing.Process(target=run_engine_core, args=(size, n, os.getpid())) for n in range(replicas)]
    for core in cores:
        core.start()
    wait([core.sentinel for core in cores])
    for core in cores:
        core.join(GRACE * Path("finish").exists())
        core.kill()
