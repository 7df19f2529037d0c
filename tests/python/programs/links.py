"""Ranks in a ring of real TCP connections. The simulated NCCL sends nothing, so the test tells it when to stall."""

import os
import socket
import threading
import time

from harness import RANK, WORLD_SIZE, main, meet, post, shared_path
from rig import Communicator, Gpu, nccl

PORT = 4000


def send(connection: socket.socket) -> None:
    while True:
        connection.sendall(bytes(1 << 18))
        time.sleep(0.05)


def receive(connection: socket.socket) -> None:
    while not shared_path(f"stop-reading-{RANK}").exists():
        connection.recv(1 << 20)


def ring(*addresses: str) -> None:
    listener = socket.create_server((addresses[RANK], PORT))
    gpu = Gpu()
    meet()
    ends = socket.create_connection((addresses[(RANK + 1) % WORLD_SIZE], PORT)), listener.accept()[0]
    for end in ends:
        for task in (send, receive):
            threading.Thread(target=task, args=[end], daemon=True).start()
    comm = Communicator(gpu)
    while True:
        if shared_path("stall").exists():
            nccl.simNcclStallTransport(comm.handle, 1)
        comm.all_reduce()
        if shared_path("stall").exists() and "SIM_NCCL_WARNING" in os.environ:
            nccl.simNcclSetAsyncError(comm.handle, 6)
        gpu.synchronize()
        if RANK == 0:
            post("steps", str(comm.steps).encode())
        time.sleep(0.05)


if __name__ == "__main__":
    main(globals())
