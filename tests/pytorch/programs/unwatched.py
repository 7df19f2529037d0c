"""A job for `collwatch inspect`: it trains until rank 1 is told to hang, and goes on when that is told to."""

import multiprocessing
import time

import torch
import torch.distributed as dist
from harness import idle, main, shared_path, show


def load_batch() -> torch.Tensor:
    if dist.get_rank() == 1 and shared_path("hang").exists():
        show(hanging=True)
        while not shared_path("go-on").exists():
            time.sleep(0.1)
    return torch.tensor([1, shared_path("go-on").exists()])


def train(rank: int | None = None) -> None:
    multiprocessing.get_context("fork").Process(target=idle, daemon=True).start()  # as a data loader's worker
    if rank is None:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", shared_path("torch-rendezvous").as_uri(), rank=rank, world_size=2)
    show(training=True)
    while True:
        batch = load_batch()
        dist.all_reduce(batch, async_op=True).wait()  # no frame of Python's shows this wait
        assert batch[0] == 2
        if batch[1] == 2:
            break
        time.sleep(0.01)
    dist.destroy_process_group()


def spawned() -> None:
    torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")


if __name__ == "__main__":
    main(globals())
