"""Data-parallel training, which issues on one communicator from several threads and streams."""

import os
import socket
import stat
import sys

import collwatch
import torch
import torch.distributed as dist
from harness import RANK, idle, main, meet
from job import choose_device, join
from torch import nn
from torch.distributed.fsdp import fully_shard

CULPRIT = 1
HEALTHY_STEPS = 6

kept_open = []


def cut_links():
    """Swaps this rank's TCP connections, which are all NCCL's, for sockets that say nothing."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if not os.path.exists(f"/proc/self/fd/{descriptor}") or not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            continue
        original = socket.socket(fileno=os.dup(descriptor))
        kept_open.append(original)
        if original.family == socket.AF_INET and not original.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            near, far = socket.socketpair()
            near.setblocking(False)
            os.dup2(near.fileno(), descriptor)
            kept_open.extend((near, far))


def parallel(wrapper, model):
    if wrapper == "ddp":
        return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.05)
    for layer in model:
        fully_shard(layer)
    return fully_shard(model)


def train(wrapper, fault):
    device = choose_device()
    model = nn.Sequential(*(nn.Linear(width, width + 32) for width in (64, 96, 128))).to(device)
    # What loads slowly does so before anything is watched.
    model(torch.ones(8, 64, device=device)).square().mean().backward()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    optimizer.step()
    # On a GPU that many jobs share, making a communicator outlasts the test's short timeout.
    with collwatch.Phase("start"):
        join(eager=True)
        model = parallel(wrapper, model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(HEALTHY_STEPS + 3):
        if step == HEALTHY_STEPS:
            meet()
            print("fault planted", file=sys.stderr)
        if (step, RANK) == (HEALTHY_STEPS, CULPRIT):
            if fault == "short_shard":
                break
            cut_links() if fault == "dead_link" else dist.all_reduce(torch.ones(7, device=device))
        optimizer.zero_grad()
        loss = model(torch.randn(8, 64, device=device)).square().mean()
        loss.backward()
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total)
        total.item()
    dist.barrier()
    idle()


main(globals())
