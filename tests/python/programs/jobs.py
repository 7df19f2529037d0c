"""Jobs that are not stuck although a rank waits or dies, and their twins that are."""

import os
import signal
import time

import collwatch
from harness import RANK, WORLD_SIZE, idle, main, meet, show, start_clock, until_it_raises, wait_for
from rig import COUNT, FLOAT32, Communicator
from watched import Watched

REQUEST = collwatch.Op(collwatch.OpKind.BROADCAST, COUNT, FLOAT32, peer=0)


def server(timeout="2"):
    """Rank 0 takes a request, which the test sends. Its workers wait in a broadcast."""
    rank = Watched(timeout=float(timeout)).register()

    def serve():
        with rank.group.work(rank.gpu.stream, REQUEST):
            rank.comm.broadcast()
        rank.all_reduce()
        rank.gpu.synchronize()

    meet()
    serve()
    show(ready=True)
    if RANK == 0:
        wait_for("request")
    serve()
    meet()


def survivors(ending):
    """The last rank dies. The others take a while to let go of their group."""
    rank = Watched().register()
    rank.all_reduce()
    rank.gpu.synchronize()
    time.sleep(1)
    start_clock()
    if RANK == WORLD_SIZE - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    rank.all_reduce()
    if ending == "never":
        idle()
    wait_for("recover")
    rank.group.unregister()
    rank.comm.abort()


def starts_over(late_rank):
    """Rank 1 skips a call in each of three attempts. The late rank pauses before it joins the next."""
    rank = Watched(action="abort")
    for attempt in range(3):
        rank.register(timeout=2, release_hook=rank.comm.abort)
        meet()
        rank.all_reduce()
        rank.gpu.synchronize()
        meet()
        if RANK == 0:
            rank.all_reduce()
        until_it_raises(rank.group.check)
        rank.gpu.synchronize()
        rank.group.unregister()
        time.sleep(2 if int(late_rank) == RANK else 0)
        rank.comm = Communicator(rank.gpu, f"after-{attempt}")
    rank.register().all_reduce()
    time.sleep(2)
    rank.group.check()
    show(failures=collwatch.stats().failures)


def replaced():
    """Rank 2 dies, and the others make their group again with its replacement."""
    rank = Watched().register()
    for _ in range(3):
        rank.all_reduce()
        rank.gpu.synchronize()
    time.sleep(1)
    if RANK == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    rank.group.unregister()
    replacement()


def replacement():
    """In the new group, rank 1 stops after as many steps as the old one had."""
    rank = Watched("second").register()
    for _ in range(3 if RANK == 1 else 4):
        rank.all_reduce()
        rank.gpu.synchronize()
    idle()


def skipped_batch():
    """Rank 1 has one batch less to do."""
    rank = Watched().register(timeout=2)
    meet()
    for _ in range(3 - RANK):
        rank.all_reduce()
        rank.gpu.synchronize()


def untimed_replay_beside_a_hang():
    rank = Watched().register()
    requests = Communicator(rank.gpu, "requests")
    group = collwatch.Group("requests", RANK, WORLD_SIZE, timeout=float("inf"))
    with collwatch.Capture("await") as capture:
        rank.gpu.begin_capture()
        with group.work(rank.gpu.stream, REQUEST):
            requests.broadcast()
        graph = rank.gpu.end_capture()
        capture.end(graph)
    executable = rank.gpu.instantiate(graph)
    collwatch.set_timeout(2)
    start_clock()
    if RANK == 0:
        idle()
    rank.gpu.replay(executable)
    rank.gpu.use_new_stream()
    rank.gpu.spin()
    rank.all_reduce()
    idle()


def idles():
    Watched().register().all_reduce()
    show(ready=True)
    idle()


main(globals())
