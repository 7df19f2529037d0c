"""A training loop that knows nothing of collwatch but its phases. The test steers it through files."""

import os
import threading
import time

from harness import RANK, idle, main, meet, post, shared_path, show, wait_for
from rig import Communicator, Gpu


def train():
    gpu = Gpu()
    meet()  # a launcher may start its ranks seconds apart
    comm = Communicator(gpu)
    meet()
    post(f"training-{RANK}")
    while not (shared_path("last-step").exists() and comm.steps >= int(wait_for("last-step"))):
        if shared_path(f"hang-{RANK}").exists():
            idle()  # hang
        if shared_path(f"checkpoint-{RANK}").exists():
            checkpoint()
        comm.all_reduce()
        gpu.synchronize()
        if RANK == 0:
            post("steps", str(comm.steps).encode())
        time.sleep(0.05)
    show(finished=RANK)


def checkpoint():
    import collwatch

    with collwatch.Phase("checkpoint", 120):
        wait_for("checkpointed")
    shared_path(f"checkpoint-{RANK}").unlink()


def under_jax():
    import jax

    jax.distributed.initialize(os.environ["COORDINATOR"], int(os.environ["TEST_WORLD_SIZE"]), RANK)
    train()


def hang_in_each_attempt():
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    os.environ["RENDEZVOUS_DIR"] = str(shared_path(f"attempt-{attempt}"))
    shared_path("").mkdir(exist_ok=True)
    threading.Timer(10, post, [f"hang-{attempt}"]).start()
    train()


if __name__ == "__main__":
    main(globals())
