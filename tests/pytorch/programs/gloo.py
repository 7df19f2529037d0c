"""Real PyTorch with no GPU."""

import os
import subprocess
import sys
import time
from datetime import timedelta
from types import SimpleNamespace

import torch
import torch.distributed as dist
from harness import RANK, caught, idle, main, meet, shared_path, show, until_it_raises
from job import join
from torch.distributed import init_process_group


def go_is_loaded():
    with open("/proc/self/maps") as maps:
        return "libcollwatch-go" in maps.read()


def alone(**arguments):
    init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1, **arguments)


def peer_never_joins(how):
    if how == "enable":
        import collwatch.pytorch

        collwatch.pytorch.enable()
    show(started_early=go_is_loaded(), plugin=os.environ["NCCL_PROFILER_PLUGIN"])
    init_process_group("gloo", init_method=f"file://{os.getcwd()}/store-file", rank=1, world_size=2)


def peer_skips_new_group():
    import collwatch

    join()
    collwatch.set_timeout(1)
    idle() if RANK == 1 else dist.new_group([0, 1])


def trains_with_ddp(seconds):
    import torch._dynamo  # DDP would, and on a busy host that is a long time without progress

    join()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    for _ in range(10 * int(seconds)):
        model(torch.ones(2)).sum().backward()
        time.sleep(0.1)


def ddp_goes_on_or_stops(fault):
    import torch._dynamo  # as above

    join()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    until = time.monotonic() + 6
    while time.monotonic() < until and fault == "none":
        model(torch.ones(2))
    if RANK == 1 and fault == "loader":
        idle()
    model(torch.ones(2)).sum().backward()


def teardown_blocks():
    alone()
    dist.ProcessGroup.shutdown = lambda _: idle()
    dist.destroy_process_group()


def errors_pass_through():
    alone()
    show(twice=repr(caught(alone)), unknown=type(caught(dist.new_group, colour=1)).__name__)
    dist.destroy_process_group()
    show(pending=sys.modules["collwatch"].stats().pending_work)


def plugin_comes_too_late():
    import collwatch.pytorch

    backend = SimpleNamespace(_is_initialized=lambda: True)
    started = type("Group", (), {"_get_backend": lambda *_: backend})()
    dist.distributed_c10d._world.pg_backend_config[started] = "cuda:nccl"
    collwatch.pytorch.enable()
    show(plugin=os.environ.get("NCCL_PROFILER_PLUGIN"))


def trains_alone():
    alone()
    dist.all_reduce(torch.ones(1))
    dist.destroy_process_group()
    show(done=True)


def identity_stays_private():
    alone()
    show(inherited=subprocess.run("env | grep -c -e ^COLLWATCH_RANK -e ^COLLWATCH_WORLD", shell=True).returncode != 1)


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return index * index, go_is_loaded()


def data_loader(context):
    alone()
    loader = torch.utils.data.DataLoader(Squares(), num_workers=2, multiprocessing_context=context)
    items = [item for _ in range(2) for item in loader]
    dist.all_reduce(torch.ones(1))
    dist.destroy_process_group()
    show(total=sum(int(item[0]) for item in items), go_in_workers=any(item[1] for item in items))
    show(watching=sys.modules["collwatch"].stats().watching)


def fork_workers():
    def work(_):
        alone()
        show(watching=sys.modules["collwatch"].stats().watching)

    torch.multiprocessing.start_processes(work, nprocs=1, start_method="fork")


def calls_are_handed_over():
    """gloo stands in for NCCL's backend of PyTorch 2.16, which has a Flight Recorder of the same sort."""
    import collwatch
    from collwatch.pytorch import _calls, _cuda

    _calls.nccl_groups = lambda: [dist.group.WORLD]
    _calls.cuda_backend = lambda group: group._get_backend(torch.device("cpu"))
    _cuda.prepare_thread = lambda _: None
    alone()
    _calls.offer()
    dist.all_reduce(torch.ones(7))
    with collwatch.host_call("wait"):
        until_it_raises(lambda: collwatch.verdict() and sys.exit())
        show(imported_compiler="torch._inductor" in sys.modules)
        idle()


def timeouts_asked_for():
    from collwatch.pytorch import _backends, _longer_waits, _patch, _process_groups, _timeouts

    asked, convert = [], _timeouts.setting_ms
    _timeouts.setting_ms = lambda name, timeout: asked.append(timeout.total_seconds()) or convert(name, timeout)
    alone()
    dist.new_group(timeout=timedelta(seconds=10))
    _process_groups.uses_nccl = _backends.uses_nccl = lambda _: True
    dist.new_group(timeout=timedelta(hours=1))
    dist.new_group(timeout=timedelta(minutes=20))
    dist.distributed_c10d._set_pg_timeout(timedelta(hours=2))
    dist.barrier(timeout=timedelta(hours=3))
    dist.group.WORLD.set_timeout(timedelta(hours=4))
    dist.distributed_c10d._new_process_group_helper(
        1, 0, [0], "gloo", dist.HashStore(), "own", timeout=timedelta(hours=5)
    )
    dist.distributed_c10d._add_ephemeral_timeout_for_all_pgs(timedelta(hours=1))
    _longer_waits.is_nccl = lambda _: True
    backend = dist.ProcessGroupGloo(dist.HashStore(), 0, 1, timedelta(hours=7))
    by_hand = dist.ProcessGroup(dist.HashStore(), 0, 1)
    by_hand._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, backend)
    _patch.wrap_attribute(dist.ProcessGroupGloo, "__init__", _longer_waits._constructing)
    dist.ProcessGroupGloo(dist.HashStore(), 0, 1, timedelta(hours=9))
    show(asked=asked)


def explicit_timeout_holds():
    import collwatch.pytorch

    collwatch.init(timeout=1)
    collwatch.pytorch.enable()
    meet()
    init_process_group("gloo", shared_path("store").as_uri(), timedelta(hours=1), world_size=2, rank=0)


if __name__ == "__main__":
    main(globals())
