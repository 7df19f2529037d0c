"""Programs that run well bare, in many shapes. `healthy.py SHAPE FOLDER` leaves its files in that folder."""

import ctypes
import multiprocessing
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from ctypes import c_size_t
from pathlib import Path

from harness import RANK, main, meet, show
from rig import FLOAT32, Communicator, Gpu, check, nccl


def start(folder):
    os.chdir(folder)
    gpu = Gpu()
    meet()
    return gpu, Communicator(gpu)


def step(gpu, comm, steps=3):
    for _ in range(steps):
        comm.all_reduce()
    show(sum=gpu.read())


def save(name, seconds=0):
    with Path(f"{name}-{RANK}").open("wb", buffering=0) as file:
        for piece in range(8):
            file.write(bytes([piece]))
            time.sleep(seconds / 8)


def replays(folder):
    gpu, comm = start(folder)
    gpu.begin_capture()
    comm.all_reduce()
    graph = gpu.instantiate(gpu.end_capture())
    for _ in range(5):
        gpu.replay(graph)
        step(gpu, comm, 1)


def one_rank_saves_slowly(folder):
    gpu, comm = start(folder)
    save("checkpoint", 3 if RANK == 0 else 0)
    step(gpu, comm)


def one_rank_outlives_the_other(folder):
    gpu, comm = start(folder)
    step(gpu, comm)
    save("results", 3 if RANK == 0 else 0)


def spare_receive(folder, meanwhile=lambda gpu: time.sleep(3)):
    """Rank 0 always has a receive posted, and takes the last one back."""
    gpu, comm = start(folder)
    transfer = nccl.ncclSend if RANK else nccl.ncclRecv
    check(transfer(gpu.buffer, c_size_t(1), FLOAT32, 1 - RANK, comm.handle, gpu.stream))
    show(received=gpu.read())
    if RANK == 0:
        check(transfer(gpu.buffer, c_size_t(1), FLOAT32, 1, comm.handle, gpu.stream))
        meanwhile(gpu)
        save("checkpoint", 1)
        comm.abort()


def spare_receive_beside_a_long_kernel(folder):
    def evaluate(gpu):
        gpu.use_new_stream()
        gpu.sleep(5)
        gpu.synchronize()

    spare_receive(folder, evaluate)


def forked_workers(folder):
    gpu, comm = start(folder)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        show(squares=pool.starmap(pow, [(n, 2) for n in range(4)]))
    step(gpu, comm)


def saver_outlives_its_rank(folder):
    gpu, comm = start(folder)
    step(gpu, comm)
    multiprocessing.get_context("fork").Process(target=save, args=("checkpoint", 2)).start()


def other_programs(folder):
    gpu, comm = start(folder)
    show(child=subprocess.run(["sh", "-c", "echo done; exit 4"], capture_output=True).returncode)
    step(gpu, comm)
    meet()
    os.execvp("sh", ["sh", "-c", "echo replaced; exit 5"])


def calls_that_a_stop_would_cut(folder):
    """Rank 0 is late, so it is looked at."""
    gpu, comm = start(folder)
    near, far = socket.socketpair()
    threading.Thread(target=lambda: [None for _ in iter(lambda: far.recv(1 << 16), b"")], daemon=True).start()
    write, data, results = ctypes.CDLL(None).write, bytes(1 << 23), set()
    until = time.monotonic() + (3 if RANK == 0 else 0)
    while time.monotonic() < until:
        results.add(write(near.fileno(), data, len(data)))
    show(written=results)
    step(gpu, comm)


def preempted(folder):
    gpu, comm = start(folder)
    signal.signal(signal.SIGTERM, lambda *_: (save("checkpoint", 3 * (1 - RANK)), sys.exit(143)))
    step(gpu, comm)
    os.kill(os.getpid(), signal.SIGTERM)


def stopped_for_a_while(folder):
    gpu, comm = start(folder)
    if RANK == 1:
        subprocess.run(f"kill -STOP {os.getpid()}; sleep 3; kill -CONT {os.getpid()}", shell=True)
    step(gpu, comm)


def own_errors(folder):
    gpu, comm = start(folder)
    step(gpu, comm)
    meet()
    if RANK == 0:
        raise ValueError("an error of the program's own")
    os.kill(os.getpid(), signal.SIGUSR1)


def looks_at_itself(folder):
    gpu, comm = start(folder)
    step(gpu, comm)
    show(limits=[resource.getrlimit(limit) for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_STACK)])
    show(blocked=signal.pthread_sigmask(signal.SIG_BLOCK, []), umask=os.umask(0), input=sys.stdin.read())
    show(cores=os.sched_getaffinity(0), threads=threading.active_count(), arguments=sys.argv[1:2])


if __name__ == "__main__":
    main(globals())
