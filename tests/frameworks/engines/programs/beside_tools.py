"""beside_tools.py SCENARIO: a little work on the GPU, beside one of CUDA's tools."""

import os
import sys

import torch


def sums() -> None:
    print(f"sum={torch.arange(1000, device='cuda').mul(3).sum().item()}")


def profiles() -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        sums()
    print(f"kernels={sorted(event.key for event in profile.key_averages() if 'kernel' in event.key)}")


print(f"armed={'CUDA_COREDUMP_PIPE' in os.environ}")
globals()[sys.argv[1]]()
