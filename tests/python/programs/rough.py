"""Programs that are rough on their own process, and run well all the same."""

import contextlib
import ctypes
import mmap
import multiprocessing
import os
import resource
import threading
import time

from harness import RANK, idle, main, meet, show, start_clock
from rig import Communicator, Gpu

FILES = 600


def connect():
    gpu = Gpu()
    return gpu, Communicator(gpu)


def work(gpu, comm, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        comm.all_reduce()
        gpu.synchronize()
        time.sleep(0.01)


def is_watched():
    with open("/proc/self/maps") as maps:
        return "libcollwatch-go" in maps.read()


def reuses_descriptors():
    """Closes all of them, as a daemon does, and puts files of its own in their places. Then it hangs."""
    gpu, comm = connect()
    for _ in range(3):
        work(gpu, comm, 0.5)
        os.closerange(3, 65536)
        own = [os.memfd_create("own") for _ in range(FILES)]
        work(gpu, comm, 1.5)
        assert all(os.readlink(f"/proc/self/fd/{number}").startswith("/memfd:own") for number in own)
        assert not any(os.fstat(number).st_size for number in own)
        os.closerange(3, 65536)
    show(intact=True)
    gpu.spin()
    comm.all_reduce()
    idle()


def reuses_standard_error():
    gpu, comm = connect()
    time.sleep(0.5)
    os.close(2)
    with open("data", "wb") as data:
        show(number=data.fileno())
        gpu.spin()
        comm.all_reduce()
        idle()


def starts_threads():
    gpu, comm = connect()
    for _ in range(4):
        threading.Thread(target=idle, daemon=True).start()
    work(gpu, comm, 0.3)
    show(watched=is_watched())


def uses_up_its_memory(limit):
    """Lowers its limit to what it has, and then gives the watchdog cause to want more."""
    import collwatch

    collwatch.init()
    with open("/proc/self/status") as status:
        used = next(int(line.split()[1]) for line in status if line.startswith("VmSize" if limit == "AS" else "VmData"))
    which = getattr(resource, f"RLIMIT_{limit}")
    resource.setrlimit(which, ((used + 16384) * 1024, -1))
    own = mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE)
    taken = []
    with contextlib.suppress(OSError):
        while True:
            taken.append(mmap.mmap(-1, 65536, mmap.MAP_PRIVATE))
    begin, phase = ctypes.CDLL(collwatch.library_path()).collwatchPhaseBegin, ctypes.c_uint64()
    for _ in range(1_000_000):
        begin(b"x" * 250, ctypes.c_int64(-1), ctypes.byref(phase))
    own.close()
    time.sleep(1)
    show(watching=collwatch.stats().watching)


def _worker(way):
    if way == "api":
        import collwatch

        collwatch.init()
        group = collwatch.Group("world", RANK, 2)  # noqa: F841
    connect()
    meet()
    time.sleep(0.5)
    if RANK == 0:
        idle()


def forks_a_worker(way, context):
    worker = multiprocessing.get_context(context).Process(target=_worker, args=[way])
    worker.start()
    worker.join()
    show(code=worker.exitcode)


def vfork_child_leaves():
    """Its child shares its memory until it leaves by _exit."""
    gpu, comm = connect()
    libc = ctypes.CDLL(None)
    stack = ctypes.create_string_buffer(1 << 16)
    clone_vm, clone_vfork, top = 0x100, 0x4000, ctypes.c_void_p(ctypes.addressof(stack) + len(stack) - 64)
    assert libc.clone(libc._exit, top, clone_vm | clone_vfork, None) > 0
    start_clock()
    gpu.spin()
    comm.all_reduce()
    idle()


if __name__ == "__main__":
    main(globals())
