"""Programs that give PyTorch a short timeout, and whose last rank hangs."""

import contextlib
import ctypes
import os
import struct
import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import torch
import torch.distributed as dist
from harness import RANK, WORLD_SIZE, idle, main, meet, shared_path, show, start_clock

IS_LAST = RANK == WORLD_SIZE - 1


def join(**arguments: object) -> None:
    meet()
    dist.init_process_group("gloo", shared_path("rendezvous").as_uri(), rank=RANK, world_size=WORLD_SIZE, **arguments)


def gloo_gives_up(seconds: str) -> None:
    join()
    dist.group.WORLD.set_timeout(timedelta(seconds=int(seconds)))
    meet()
    idle() if IS_LAST else dist.all_reduce(torch.ones(1))


def goes_on() -> None:
    """It catches the timeout, works on in another group, and fails for a reason of its own."""
    join()
    probe = dist.new_group(timeout=timedelta(seconds=60))
    probe.set_timeout(timedelta(seconds=10))
    meet()
    if not IS_LAST:
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(torch.ones(1), group=probe)
    meet()
    for _ in range(30):
        dist.all_reduce(torch.ones(1))
        time.sleep(0.2)
    raise ValueError("the loss is not a number")


class LazyBackend:
    """Stands in for NCCL's backend, which makes its communicator from C++ at the first use."""

    def __init__(self, timeout: timedelta) -> None:
        undefined = -(2**31)
        layout = struct.pack(
            "NII4iP2iP4i", 72, 0xCAFEBEEF, 22700, *[undefined] * 4, 0, *[undefined] * 2, 0, *[undefined] * 4
        )
        self.config = ctypes.create_string_buffer(layout)
        address = SimpleNamespace(unsafe_get_ptr=lambda: ctypes.addressof(self.config))
        self.options = SimpleNamespace(_timeout=timeout, config=address)

    def name(self) -> str:
        return "nccl"


def owned_and_other(seconds: str):
    """The simulator has two communicators, of which PyTorch's group owns one. The last rank uses neither."""
    from collwatch.pytorch import _owners
    from rig import Communicator, Gpu

    gpu = Gpu()
    join()
    backend = LazyBackend(timedelta(seconds=300))
    _owners.uses_nccl, _owners.cuda_backend = lambda _: True, lambda _: backend
    group = dist.new_group(group_desc="mesh_fsdp")
    comms = {"own": Communicator(gpu, "own", backend.config), "other": Communicator(gpu, "other")}
    backend.options._timeout = timedelta(seconds=int(seconds))
    group.set_timeout(backend.options._timeout)
    start_clock()
    if IS_LAST:
        idle()
    return gpu, comms


def nccl_lingers(seconds: str, hung: str) -> None:
    gpu, comms = owned_and_other(seconds)
    comms[hung].all_reduce()
    while hung == "other":
        time.sleep(int(seconds) + 7)
        show(outlived=True)
    gpu.synchronize()


def nccl_is_aborted(seconds: str, aborted_after: str) -> None:
    """From 2.16 on, PyTorch aborts the communicator and ends the process only 15 s later."""
    gpu, comms = owned_and_other(seconds)
    comms["own"].all_reduce()
    threading.Timer(float(aborted_after), comms["own"].abort).start()
    gpu.synchronize()
    show(released=True)
    idle()


def in_pods() -> None:
    """Kubeflow's RANK counts pods, and the program works out its own."""
    os.environ.update(RANK=str(RANK // 2))
    join()
    idle() if IS_LAST else dist.all_reduce(torch.ones(1))


def wrappers_step_aside() -> None:
    from collwatch.pytorch import _rendezvous

    def is_wrapped() -> bool:
        dist.all_reduce(torch.ones(1))
        return hasattr(dist.ProcessGroup.allreduce, "__wrapped__")

    join()
    with_gloo = is_wrapped()
    _rendezvous.world.peers[id(dist.group.WORLD)].has_gloo = False
    without = is_wrapped()
    dist.new_group()
    show(wrapped=[with_gloo, without, is_wrapped()])


main(globals())
