"""Processes that a hang nearby must leave alone."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import RANK, idle, main, meet, post, show, wait_for
from rig import Communicator, Gpu

PIECES = 10


def save():
    with Path("checkpoint").open("wb", buffering=0) as file:
        for _ in range(PIECES):
            file.write(b"x")
            time.sleep(0.5)


def compute_and_save():
    until = time.monotonic() + 4
    while time.monotonic() < until:
        pass
    Path("checkpoint").write_bytes(b"x" * PIECES)


def in_a_phase():
    import collwatch

    with collwatch.Phase("checkpoint", 600):
        time.sleep(4)
        Path("checkpoint").write_bytes(b"x" * PIECES)


def in_a_thread():
    threading.Thread(target=save).start()


def in_a_child():
    if os.fork() == 0:
        compute_and_save()
        os._exit(0)


def in_a_thread_that_computes():
    threading.Thread(target=compute_and_save).start()


def in_a_child_with_a_watchdog():
    subprocess.Popen(
        [sys.executable, __file__, "saver"], env=os.environ | {"RANK": "0", "WORLD_SIZE": "1", "COLLWATCH_JOB": "saver"}
    )


def saver():
    Communicator(Gpu(), "saver")
    save()


def saves_while_a_peer_exits(how):
    """Rank 1 leaves cleanly, so the launcher lets the others wait for it."""
    gpu = Gpu()
    comm = Communicator(gpu)
    meet()
    if RANK == 1:
        sys.exit(0)
    if RANK == 0:
        globals()[how]()
    comm.all_reduce()
    gpu.synchronize()


def loads_data():
    """Nothing has been watched yet."""
    post(f"pid-{RANK}", str(os.getpid()).encode())
    wait_for("loaded")
    Communicator(Gpu())


def lacks(late_rank):
    gpu = Gpu()
    show(pid=os.getpid())
    if int(late_rank) == RANK:
        idle()
    Communicator(gpu)


def task_of_a_sweep():
    """Task 0 waits for workers of its own, as many as there are tasks. The others need nobody."""
    if RANK == 0:
        Communicator(Gpu())
    wait_for("over")


def hangs():
    gpu = Gpu()
    comm = Communicator(gpu)
    meet()
    if RANK == 1:
        idle()
    comm.all_reduce()
    with contextlib.suppress(AssertionError):
        gpu.synchronize()
    idle()


if __name__ == "__main__":
    main(globals())
