"""Unmodified programs with a fault planted after a healthy start."""

import io
import os
import signal
from datetime import timedelta

import torch
import torch.distributed as dist
from harness import RANK, caught, idle, main, meet, post, show, start_clock, until_it_raises
from job import capture, choose_device, join, warm

FOREVER = 10**13  # GPU cycles


def ones(device, count=256):
    return torch.ones(count, device=device)


def finish(function, *arguments, **keywords):
    function(*arguments, **keywords)
    torch.cuda.synchronize()


def warm_pair(device, first, second, count=256):
    for sender, receiver in ((first, second), (second, first)):
        if sender == RANK:
            warm(dist.send, ones(device, count), receiver)
        elif receiver == RANK:
            warm(dist.recv, ones(device, count), sender)
        else:
            meet()


def warm_group(device, ranks):
    group = dist.new_group(ranks)
    warm(lambda: RANK in ranks and dist.all_reduce(ones(device), group=group))
    return group


def replayed_all_reduce(data):
    graph, _ = capture(lambda: dist.all_reduce(data))
    meet()
    warm(graph.replay)
    return graph


def skipped_replay():
    graph = replayed_all_reduce(ones(join()))
    post(f"pid-{RANK}", str(os.getpid()).encode())
    start_clock()
    finish(idle if RANK == 1 else graph.replay)


def spinning_graph():
    choose_device()
    warm(torch.cuda._sleep, 1)
    graph, _ = capture(lambda: torch.cuda._sleep(FOREVER))
    start_clock()
    finish(graph.replay)


def aborted(how):
    data = ones(join())
    graph = replayed_all_reduce(data) if how == "replay" else None
    warm(data.sum().item)
    start_clock()
    if RANK == 0:
        graph.replay() if graph else dist.all_reduce(data)
        error = caught(lambda: show(used=data.sum().item()))
        reads = [torch.cuda.synchronize, torch.cuda.current_stream().synchronize, data.cpu, data.tolist]
        reads += [lambda: torch.save(data, io.BytesIO()), *([graph.replay] if graph else [])]
        show(error=type(error).__name__, later={type(caught(read)).__name__ for read in reads})
    else:
        error = until_it_raises(torch.cuda.synchronize)
    meet()
    if how == "eager":
        show(destroying=repr(caught(dist.destroy_process_group)), usable=ones(data.device).sum().item())
    else:
        raise error


def one_rank_fails(fault):
    data = ones(join())
    warm(torch.cuda._sleep, 1)
    start_clock()
    if RANK == 2:
        if fault == "absent":
            idle()
        elif fault == "device":
            torch.cuda._sleep(FOREVER)
        else:
            os.kill(os.getpid(), signal.Signals[fault])
    finish(dist.all_reduce, data)
    idle()


def past_own_timeout(seconds):
    data = ones(join())
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=int(seconds)))
    start_clock()
    finish(idle if RANK == 1 else lambda: dist.all_reduce(data))
    idle()


def wrong_root():
    data = ones(join())
    warm(dist.broadcast, data, 2)
    start_clock()
    # No rank takes itself for the root, so no data moves and the hang is certain.
    finish(dist.broadcast, data, 0 if RANK == 2 else 2)
    idle()


def both_send_first():
    device = join()
    # More than NCCL buffers, so a send needs its receive.
    data = ones(device, 1 << 23)
    warm_pair(device, 0, 1, 1 << 18)
    start_clock()
    if RANK < 2:
        dist.send(data, 1 - RANK)
        finish(dist.recv, data, 1 - RANK)
    finish(dist.all_reduce, data[:256])
    idle()


def opposite_orders():
    device = join()
    data, groups = ones(device), [warm_group(device, [0, 1]) for _ in range(2)]
    start_clock()
    if RANK < 2:
        for group in groups[:: 1 if RANK == 0 else -1]:
            dist.all_reduce(data, group=group)
        torch.cuda.synchronize()
    finish(dist.all_reduce, data)
    idle()


def stalled_pipeline():
    device = join()
    data, stages = ones(device), [warm_group(device, ranks) for ranks in ([0, 1], [2, 3])]
    warm_pair(device, 0, 2)
    warm_pair(device, 1, 3)
    start_clock()
    if RANK == 1:
        idle()
    if RANK >= 2:
        finish(dist.recv, data, RANK - 2)
    finish(dist.all_reduce, data, group=stages[RANK // 2])
    finish(dist.send, data, RANK + 2)
    idle()


main(globals())
