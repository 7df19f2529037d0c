"""Unmodified programs in which rank 2 keeps the others waiting on the host."""

import time

import torch
import torch.distributed as dist
from harness import RANK, idle, main, meet, show, wait_for
from job import ON_GPU, choose_device, join

CULPRIT = 2


def never_joins():
    choose_device()
    meet()
    idle() if RANK == CULPRIT else dist.init_process_group("nccl" if ON_GPU else "gloo")
    dist.barrier()


def new_group(fault):
    device = join()
    dist.new_group([0, 1])
    if RANK == CULPRIT and fault == "stops":
        idle()
    elif RANK == CULPRIT and fault == "skips":
        data = torch.ones(4, device=device)
        dist.all_reduce(data)
        data.sum().item()
    group = dist.new_group([0, 2, 3] if RANK == CULPRIT and fault == "differs" else [0, 1, 2, 3])
    data = torch.ones(4, device=device)
    dist.all_reduce(data, group=group)
    data.sum().item()
    idle()


def late_in_gloo(call):
    join()
    group, data = dist.new_group(backend="gloo"), torch.ones(4)
    calls = {
        "all_reduce": lambda: dist.all_reduce(data, group=group),
        "waited_later": lambda: dist.all_reduce(data, group=group, async_op=True).wait(),
        "objects": lambda: dist.broadcast_object_list([RANK], CULPRIT, group=group),
        "recv": lambda: (
            [dist.send(data, peer, group) for peer in (0, 1)] if RANK == CULPRIT else dist.recv(data, CULPRIT, group)
        ),
    }
    calls[call]()
    meet()
    if RANK == CULPRIT:
        wait_for("go")
    calls[call]()
    wait_for("leave")
    dist.destroy_process_group()


def raises_before_gloo():
    join()
    if RANK == CULPRIT:
        time.sleep(1)
        raise MemoryError
    dist.all_reduce(torch.ones(4))


def raises_before_teardown():
    """gloo's teardown needs no other rank, so it is made to wait as NCCL's does."""
    join()
    dist.barrier()
    try:
        if RANK == CULPRIT:
            dist.ProcessGroup.shutdown = lambda _: idle()
            raise MemoryError
        dist.all_reduce(torch.ones(4))
    finally:
        dist.destroy_process_group()


def both_backends(fault):
    """NCCL is reached through ctypes, so that the simulator can stand in for it."""
    from rig import Communicator, Gpu

    gpu = Gpu()
    meet()
    dist.init_process_group("gloo")
    nccl, pair = Communicator(gpu), dist.new_group([1, CULPRIT])
    dist.barrier()
    if fault == "chain" and RANK == CULPRIT:
        idle()
    elif fault == "chain" and RANK == 1:
        dist.barrier(pair)
    elif fault == "chain" or RANK == CULPRIT:
        nccl.all_reduce()
        gpu.synchronize()
    dist.barrier()


class Doubler(dist.ProcessGroup):
    def allreduce(self, tensors, options=None):
        tensors[0].mul_(2)


def unusual_groups():
    """A backend in Python, compiled collectives, and groups that only their members make."""
    join()
    data = torch.ones(1)
    Doubler(0, 1).allreduce([data])

    @torch.compile(backend="eager", fullgraph=True)
    def step(tensor):
        dist.all_reduce(tensor)
        return tensor + 1

    data = step(data)
    pair = dist.new_group([RANK // 2 * 2, RANK // 2 * 2 + 1], use_local_synchronization=True)
    dist.all_reduce(data, group=pair)
    dist.monitored_barrier()
    dist.destroy_process_group()
    show(value=data.item())


main(globals())
