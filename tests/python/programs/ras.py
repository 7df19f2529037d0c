"""Ranks of which the last never comes. Each answers on RAS's port as NCCL's would, which the simulator's does not."""

import json
import os
import socket
import threading

from harness import RANK, WORLD_SIZE, idle, main, post, show, wait_for
from rig import Communicator, Gpu


def report() -> bytes:
    ranks = [
        {
            "rank": rank,
            "host": "127.0.0.1",
            "pid": int(wait_for(f"pid-{rank}")),
            "collective_counts": {"AllReduce": 1 if rank == WORLD_SIZE - 1 else 2},
        }
        for rank in range(WORLD_SIZE)
    ]
    return json.dumps(
        {"communicators_count": 1, "communicators": [{"hash": "0xabc", "size": WORLD_SIZE, "ranks": ranks}]}
    ).encode()


def answer(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client:
            if "verbose status\n" in iter(client.makefile().readline, ""):
                show(asked=True)
                client.sendall(b"OK\nOK\n" + report())


def last_is_absent() -> None:
    post(f"pid-{RANK}", str(os.getpid()).encode())
    listener = socket.create_server(("127.0.0.1", 28028), reuse_port=True)
    threading.Thread(target=answer, args=[listener], daemon=True).start()
    gpu = Gpu()
    comm = Communicator(gpu)
    show(stuck=True)
    if RANK == WORLD_SIZE - 1:
        idle()
    comm.all_reduce()
    gpu.synchronize()


if __name__ == "__main__":
    main(globals())
