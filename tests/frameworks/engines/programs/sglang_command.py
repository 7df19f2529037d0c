"""`python -m sglang.launch_server`, for the kit. Each of its processes imports this file again."""

import importlib.util
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import planting

_UNUSED = ("flashinfer", "IPython", "zstandard", "sgl_kernel.flash_ops", "sgl_kernel.flashmla_ops")


class Hollow(ModuleType):
    """Stands in for a package that SGLang imports, and these tests never call."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "norm":  # SGLang has a fallback for flashinfer.norm
            raise AttributeError(name)
        return (lambda: None) if name == "get_ipython" else type(name, (), {})


class HollowFinder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "flashinfer.norm" and any(f"{name}.".startswith(f"{package}.") for package in _UNUSED):
            return importlib.util.spec_from_loader(name, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Hollow(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def plant_in_steps() -> None:
    import torch
    from sglang.srt.managers.tp_worker import TpModelWorker

    forward = TpModelWorker.forward_batch_generation

    def faulty(*arguments: Any, **keywords: Any) -> Any:
        planting.at_step(torch.distributed.get_rank())
        return forward(*arguments, **keywords)

    TpModelWorker.forward_batch_generation = faulty


sys.meta_path.append(HollowFinder())
os.environ["NCCL_HOSTID"] = f"host-{os.getpid()}"
if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
elif planting.FAULT:
    plant_in_steps()
