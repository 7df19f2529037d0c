"""Programs that say what they allow, beside a preload that knows only the defaults."""

import contextlib
import ctypes
import math
import time
from ctypes import byref, c_void_p

import collwatch
from harness import RANK, WORLD_SIZE, idle, main, meet, show, start_clock
from rig import Communicator, Gpu, check, nccl

TIMEOUT = 1


def come_late():
    meet()
    if RANK == 0:
        time.sleep(3 * TIMEOUT)


def init_comes_second(after):
    gpu = Gpu()
    if after == "communicator":
        comm = Communicator(gpu)
    elif after == "graph":
        gpu.begin_capture()
        gpu.fill()
        gpu.instantiate(gpu.end_capture())
    with collwatch.Phase("load") if after == "phase" else contextlib.nullcontext():
        show(started=collwatch.stats().watching)
        collwatch.init(warn=TIMEOUT / 4, timeout=TIMEOUT, action="report")
    if after != "communicator":
        meet()
        comm = Communicator(gpu)
    come_late()
    comm.all_reduce()
    gpu.synchronize()
    show(action=collwatch.stats().action)


def names_its_job(store):
    gpu = Gpu()
    gpu.begin_capture()
    gpu.fill()
    graph = gpu.instantiate(gpu.end_capture())
    collwatch.init(store=store, job="mine")
    Communicator(gpu)
    gpu.replay(graph)
    show(result=gpu.read())
    idle()


def patient_group(wait):
    gpu = Gpu()
    comm, other = Communicator(gpu), Communicator(gpu, "other")
    meet()
    collwatch.init(timeout=TIMEOUT)
    handle = None if wait == "no_handle" else comm.handle
    group = collwatch.Group("world", RANK, WORLD_SIZE, timeout=math.inf if wait == "for_ever" else 60, comm=handle)
    if wait == "unregistered":
        group.unregister()
    come_late()
    if wait == "split":
        with group.host_call("split"):
            check(nccl.ncclCommSplit(comm.handle, 0, RANK, byref(c_void_p()), None))
    elif wait == "creation":
        with group.host_call("connect"):
            Communicator(gpu, "third")
    else:
        (other if wait == "other" else comm).all_reduce()
        gpu.synchronize()


def beside_libtorch(library, timeout=None):
    ctypes.CDLL(library)
    gpu = Gpu()
    comm = Communicator(gpu)
    if timeout:
        collwatch.init(timeout=float(timeout))
    start_clock()
    if RANK == 0:
        comm.all_reduce()
        gpu.synchronize()
    idle()


if __name__ == "__main__":
    main(globals())
