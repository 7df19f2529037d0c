"""Rank 1 gets stuck on the line that is marked with the fault's name, and the others wait for it."""

import ctypes
import multiprocessing
import os
import queue
import signal
import socket
import threading
import time
from pathlib import Path

from harness import RANK, idle, main, meet, post, show, wait_for
from rig import Communicator, Gpu

SECRET = "a value that must never be recorded"


def sleep():
    time.sleep(3600)  # sleep


def lock():
    held, taken = threading.Lock(), threading.Event()

    def save():
        with held:
            taken.set()
            time.sleep(3600)  # the holder

    threading.Thread(target=save, name="saver").start()
    threading.Thread(target=queue.Queue().get, name="idler").start()
    taken.wait()
    held.acquire()  # lock


def gil():
    ctypes.PyDLL(None).sleep(3600)  # gil


def read_sample(_):
    post("worker", str(os.getpid()).encode())
    time.sleep(3600)  # the worker


def loader():
    pool = multiprocessing.get_context("fork").Pool(3)
    pool.apply(read_sample, [0])  # loader


def late():
    wait_for("go")


def start():
    gpu = Gpu()
    comm = Communicator(gpu)
    meet()
    return gpu, comm


def hang(fault):
    secret = SECRET
    gpu, comm = start()
    if RANK == 1:
        globals()[fault]()
    comm.all_reduce()
    gpu.synchronize()  # waits
    return secret


def stalls_on_node1():
    """Its GPU is broken. Each attempt has a place of its own to meet in."""
    broken = socket.gethostname() == "node1"
    os.environ["SIM_GPU_TROUBLE"] = "ecc" if broken else "none"
    os.environ["RENDEZVOUS_DIR"] += f"/{os.environ.get('SLURM_RESTART_COUNT')}"
    os.makedirs(os.environ["RENDEZVOUS_DIR"], exist_ok=True)
    gpu, comm = start()
    if broken:
        gpu.spin()
    comm.all_reduce()
    gpu.synchronize()
    show(finished_on=socket.gethostname())


def stuck_in_replay(waiters_dump="", culprits_dump=""):
    """Rank 1's kernel does not end. The simulator's dumps are those that the test has made."""
    if waiters_dump:
        os.environ["SIM_CORE_DUMP"] = culprits_dump if RANK == 1 else waiters_dump
    gpu, comm = start()
    gpu.begin_capture()
    comm.all_reduce()
    gpu.spin() if RANK == 1 else gpu.sleep(0)
    comm.all_reduce()
    gpu.replay(gpu.instantiate(gpu.end_capture()))
    try:
        gpu.synchronize()
    finally:
        show(went_on=True)


def crashes_in_the_dump():
    """The simulator writes no dump, so the ending lasts until well after the crash."""

    def crash():
        while "ending the process" not in Path("/proc/self/fd/2").read_text():
            time.sleep(0.05)
        ctypes.CDLL(None).strlen(None)

    threading.Thread(target=crash, daemon=True).start()
    stuck_in_replay()


def everyone_idles():
    start()
    sleep() if RANK == 1 else idle()


def reads_the_verdict():
    import collwatch

    gpu, comm = start()
    show(before=collwatch.verdict())
    if RANK == 1:
        late()
    comm.all_reduce()
    while RANK != 1 and not (verdict := collwatch.verdict()):
        time.sleep(0.01)
    if RANK != 1:
        function = verdict.details["culprits"][0]["stack"][-3]["function"]
        show(kind=verdict.kind, culprits=verdict.culprits, text=verdict.text.split(":")[0], function=function)
    gpu.synchronize()
    while collwatch.verdict():
        time.sleep(0.01)


def minds_its_children():
    """Neither its handler nor its wait may learn of the helper."""
    signal.signal(signal.SIGCHLD, lambda *_: show(signalled=True))
    gpu, comm = start()
    while RANK == 1 and not os.path.exists(os.path.join(os.environ["RENDEZVOUS_DIR"], "go")):
        try:
            show(child=os.waitpid(-1, os.WNOHANG))
        except ChildProcessError:
            time.sleep(0.001)
    comm.all_reduce()
    gpu.synchronize()


if __name__ == "__main__":
    main(globals())
