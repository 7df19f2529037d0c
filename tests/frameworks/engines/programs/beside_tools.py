"""beside_tools.py SCENARIO: a little work on the GPU, beside one of CUDA's tools."""

import sys

import torch


def sums() -> None:
    print(f"sum={torch.arange(1000, device='cuda').mul(3).sum().item()}")


def profiles() -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        sums()
    print(f"kernels={sorted(event.key for event in profile.key_averages() if 'kernel' in event.key)}")


def asserts() -> None:
    try:
        torch.zeros(1, device="cuda")[torch.ones(1, dtype=torch.int64, device="cuda")]
        torch.cuda.synchronize()
    except RuntimeError as error:
        print(f"error={str(error).splitlines()[0]}")


globals()[sys.argv[1]]()
