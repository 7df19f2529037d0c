"""Switches the adapter on by hand, and declares a slow checkpoint. Start it with torchrun."""

import os

import collwatch.pytorch
import torch
import torch.distributed as dist

collwatch.pytorch.enable()

if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
else:
    device = torch.device("cpu")
    dist.init_process_group("gloo")

weights = torch.ones(4, device=device)
dist.all_reduce(weights)

if dist.get_rank() == 0:
    with collwatch.Phase("checkpoint", budget=30 * 60):
        torch.save(weights, "checkpoint.pt")
dist.barrier()

print(f"weight={weights[0].item()}")
dist.destroy_process_group()
