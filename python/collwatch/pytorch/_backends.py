"""Finds PyTorch's NCCL backends, whichever classes this release uses for them."""

from __future__ import annotations

from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d


def uses_nccl(group: Any) -> bool:
    return "nccl" in c10d._world.pg_backend_config.get(group, "")


def is_nccl(group_or_backend: Any) -> bool:
    if isinstance(group_or_backend, torch.distributed.ProcessGroup):
        return uses_nccl(group_or_backend)
    return "nccl" in group_or_backend.name().lower()


def nccl_groups() -> list[Any]:
    return [group for group in list(c10d._world.pg_backend_config) if uses_nccl(group)]


def cuda_backend(group: Any) -> Any:
    return group._get_backend(torch.device("cuda"))
