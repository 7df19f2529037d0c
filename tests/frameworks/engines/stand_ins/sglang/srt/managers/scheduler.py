import os
import time
from pathlib import Path
from typing import Any

import planting
import torch
from sglang.srt.distributed.parallel_state import GroupCoordinator, init_distributed_environment


class Scheduler:
    def __init__(self, server_args: Any, tp_rank: int) -> None:
        init_distributed_environment(world_size=server_args.tp_size, rank=tp_rank)
        self.rank, self.tp_group = tp_rank, GroupCoordinator("tp")

    def run_batch(self) -> None:
        planting.at_step(self.rank)
        self.tp_group.pynccl_comm.all_reduce()

    def process_batch_result(self) -> None:
        self.tp_group.pynccl_comm.gpu.synchronize()

    def recv_requests(self, is_first: bool) -> None:
        while self.rank == 0 and not is_first and not Path("plant").exists():
            time.sleep(0.02)
        torch.distributed.broadcast(torch.ones(1), 0, self.tp_group.cpu_group)


def run_scheduler_process(server_args: Any, tp_rank: int, dp_rank: int | None) -> None:
    scheduler = Scheduler(server_args, tp_rank)
    for step in range(1000):
        scheduler.recv_requests(step == 0)
        scheduler.run_batch()
        scheduler.process_batch_result()
        if step == 0:
            os.write(1, f"scheduler_{tp_rank}={os.getpid()}\n".encode())  # in one piece, beside other processes
