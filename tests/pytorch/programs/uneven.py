"""Unmodified PyTorch that runs until it is killed, and in which one rank may be slow."""

import signal
import time

import torch
import torch.distributed as dist
from harness import RANK, main
from job import capture, join, warm
from torch import nn

CULPRIT = 2
STEP, DELAY = 0.05, 0.02
# The even run outlasts the harness's own alarm.
LIFETIME = 420


def cycles_in(seconds):
    return int(seconds * torch.cuda.get_device_properties().clock_rate * 1000)


def train(fault):
    device = join(eager=True)
    model = nn.Sequential(*(nn.Linear(width, width + 32) for width in (256, 288, 320))).to(device)
    model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.25)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    late = RANK == CULPRIT
    signal.alarm(LIFETIME)
    print("training", flush=True)
    while True:
        time.sleep(STEP + DELAY * (late and fault == "loader"))
        optimizer.zero_grad()
        loss = model(torch.randn(8, 256, device=device)).square().mean()
        if late and fault == "kernel":
            torch.cuda._sleep(cycles_in(DELAY))
        loss.backward()
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total)
        total.item()


def replay(fault):
    device = join(eager=True)
    layers = nn.ModuleList(nn.Linear(256, 256) for _ in range(3)).to(device)
    batch = torch.randn(8, 256, device=device)

    @torch.no_grad()
    def step():
        hidden = batch
        for layer in layers:
            dist.all_reduce(hidden := layer(hidden))
        return hidden.sum()

    warm(step)
    graph, total = capture(step)
    print("training", flush=True)
    while True:
        time.sleep(STEP + DELAY * (RANK == CULPRIT and fault == "loader"))
        graph.replay()
        total.item()


main(globals())
