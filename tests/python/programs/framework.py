"""A launcher that gives up on its ranks by itself, and ranks of which the last is late."""

import os
import signal
import subprocess
import sys

from harness import RANK, WORLD_SIZE, idle, main, meet, show, wait_for


def launch(ranks: str, fault: str) -> None:
    """On "give-up" it kills its first rank, and exits with the code in that. Otherwise it follows its ranks."""
    command = [sys.executable, __file__, "rank", fault]
    workers = [
        subprocess.Popen(command, env=os.environ | {"RANK": str(rank), "WORLD_SIZE": ranks})
        for rank in range(int(ranks))
    ]
    show(workers=" ".join(str(worker.pid) for worker in workers))
    if fault in ("is_late", "draws"):
        sys.exit(max(worker.wait() for worker in workers))
    code = int(wait_for("give-up"))
    workers[0].kill()
    if code < 0:
        signal.raise_signal(-code)
    sys.exit(code)


def rank(fault: str) -> None:
    from rig import Communicator, Gpu

    gpu = Gpu()
    meet()
    comm = Communicator(gpu)
    meet()
    if RANK == WORLD_SIZE - 1:
        if fault == "draws":
            sys.stderr.write("\r 30%|###       |")
            sys.stderr.flush()
        if fault == "writes":
            with open("checkpoint", "wb", buffering=0) as checkpoint:
                checkpoint.write(b"weights")
                idle()
        while fault == "computes":
            sum(range(1000))
        if fault == "enters_a_phase":
            import collwatch

            wait_for("phase")
            with collwatch.Phase("upload", 600):
                show(in_phase=True)
                idle()
        wait_for("go")
    comm.all_reduce()
    gpu.synchronize()
    sys.exit(1)


main(globals())
