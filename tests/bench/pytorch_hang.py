"""A hang under PyTorch's own watchdog, with a timeout of 2 s. Prints when it began."""

import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

device = torch.device("cuda", 0)
dist.init_process_group(
    "nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=device, timeout=timedelta(seconds=2)
)
data, out = torch.ones(1024, device=device), torch.ones(1024, device=device)


def step(cycles):
    torch.cuda._sleep(cycles)
    dist.all_to_all_single(out, data, [1024], [1024])


step(1)
torch.cuda.synchronize()
if sys.argv[1] == "replay":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(10**12)
print(time.monotonic(), flush=True)
if sys.argv[1] == "replay":
    graph.replay()
else:
    step(10**12)
torch.cuda.synchronize()
