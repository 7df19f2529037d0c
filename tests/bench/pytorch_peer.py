"""PyTorch with and without collwatch, taking turns in one process. Prints samples as the C++ benchmarks do."""

import ctypes
import os
import time
from collections import defaultdict

import collwatch.pytorch
import torch
import torch.distributed as dist

samples = defaultdict(list)
switch = ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"]).benchSwitchPlugin


def microseconds(body, times=1):
    began = time.perf_counter()
    for _ in range(times):
        body()
    return (time.perf_counter() - began) * 1e6 / times


def exchange(out, data, **options):
    """The one call that launches a NCCL kernel on a single rank: with splits, it is a send and a receive."""
    return dist.all_to_all_single(out, data, [len(out)], [len(data)], **options)


def launches():
    data, out = torch.ones(1024, device="cuda"), torch.ones(1024, device="cuda")
    calls = {"all_reduce": lambda: dist.all_reduce(data), "all_to_all": lambda: exchange(out, data)}
    for _ in range(60):
        for watched in (False, True):
            switch(watched)
            for name, call in calls.items():
                samples[f"torch.{name}.{'plugin' if watched else 'bare'}"].append(microseconds(call, 200))
                torch.cuda.synchronize()

    drains = {"own": dist.group.WORLD._wait_for_pending_works, "collwatch": collwatch.wait_for_all_pending_works}
    for _ in range(8):
        for name, drain in drains.items():
            exchange(out, data, async_op=True).wait()
            torch.cuda.synchronize()
            samples[f"torch.drain.{name}"].append(microseconds(drain))


class Layer(torch.nn.Module):
    """A decoder layer of a model with 1.2 billion parameters, with its cache of 1,024 tokens."""

    def __init__(self, batch, width=2048, heads=16):
        super().__init__()
        self.qkv, self.out = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)
        self.norm = torch.nn.RMSNorm(width)
        self.register_buffer("cache", torch.randn(2, batch, heads, 1024, width // heads))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).view(len(x), 3, self.cache.shape[2], 1, -1).unbind(1)
        self.cache[0, :, :, -1:], self.cache[1, :, :, -1:] = k, v
        x = x + self.out(torch.nn.functional.scaled_dot_product_attention(q, *self.cache).reshape(x.shape))
        partial = self.down(torch.nn.functional.gelu(self.up(self.norm(x))))
        exchanged = torch.empty_like(partial)
        exchange(exchanged, partial)
        return x + exchanged


def capture(step, watched):
    """The base class's methods are the ones that the adapter has not wrapped."""
    switch(watched)
    graph = torch.cuda.CUDAGraph()
    methods = torch.cuda.CUDAGraph if watched else torch._C._CUDAGraph
    methods.capture_begin(graph, pool=None, capture_error_mode="global")
    step()
    methods.capture_end(graph)
    return graph


@torch.no_grad()
def decode(batch=8, replays=10):
    with torch.device("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        model = torch.nn.Sequential(*(Layer(batch) for _ in range(24))).bfloat16()
        tokens = torch.randn(batch, 2048).bfloat16()
        model(tokens)
        torch.cuda.synchronize()
        graphs = [(watched, capture(lambda: model(tokens), watched)) for watched in (False, True) * 4]
    before = collwatch.stats().transfers
    for _ in range(10):
        for watched, graph in graphs:
            took = microseconds(graph.replay, replays) + microseconds(torch.cuda.synchronize) / replays
            samples[f"decode.{'adapter' if watched else 'bare'}"].append(took)
    samples["decode.seen"].append(collwatch.stats().transfers - before)


def main():
    collwatch.pytorch.enable()
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda", 0))
    launches()
    decode()
    for name, values in samples.items():
        print(name, *values, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
