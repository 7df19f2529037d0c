import contextlib
import multiprocessing
import time
from multiprocessing.connection import Connection, wait
from typing import Any

from vllm import envs
from vllm.v1.worker.worker_base import WorkerWrapperBase

# How long the workers have to end by themselves.
GRACE = 3


def start_worker(config: Any, rank: int) -> WorkerWrapperBase:
    worker = WorkerWrapperBase(config, rank)
    worker.init_device()
    worker.load_model()
    worker.determine_available_memory()
    return worker


def worker_busy_loop(config: Any, rank: int, pipe: Connection, cores_ends: list[Connection]) -> None:
    for end in cores_ends:
        end.close()
    worker = start_worker(config, rank)
    with contextlib.suppress(EOFError, OSError):
        while True:
            if rank == 0:
                pipe.send("done")
            method = pipe.recv()
            with contextlib.suppress(Exception):
                getattr(worker, method)()


class EngineCoreProc:
    """With one rank it is the worker too. Otherwise only rank 0 answers."""

    def __init__(self, config: Any) -> None:
        self.vllm_config, self.pipes, self.workers = config, [], []
        size = config.parallel_config.world_size
        if size == 1:
            self.worker = start_worker(config, 0)
            return
        config.arrived = multiprocessing.Barrier(size)
        for rank in range(size):
            own, workers = multiprocessing.Pipe()
            self.pipes.append(own)
            self.workers.append(
                multiprocessing.Process(target=worker_busy_loop, args=(config, rank, workers, self.pipes))
            )
            self.workers[-1].start()
            workers.close()
        self.pipes[0].recv()
        config.instance_id = time.time_ns()

    def _process_engine_step(self) -> None:
        if not self.pipes:
            return self.worker.execute_model()
        for pipe in self.pipes:
            pipe.send("execute_model")
        ready = wait([self.pipes[0], *(w.sentinel for w in self.workers)], envs.VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS)
        if not ready:
            raise TimeoutError
        if ready != self.pipes[:1]:
            time.sleep(GRACE)
            raise ChildProcessError
        return self.pipes[0].recv()

    def execute_dummy_batch(self) -> None:
        pass

    def shutdown(self, grace: float) -> None:
        for pipe in self.pipes:
            pipe.close()
        for worker in self.workers:
            worker.join(grace)
            worker.kill()
