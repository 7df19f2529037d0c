"""What a Go runtime and a watchdog must not do to a Python process. Each scenario asserts for itself."""

import ctypes
import faulthandler
import os
import resource
import shutil
import signal
import sys
import threading
import time

import collwatch
from harness import caught, main, show

OP = collwatch.Op(collwatch.OpKind.BARRIER)


def forked_workers():
    collwatch.init(action="abort")
    with collwatch.Group("tp", 0, 1, drain_hook=lambda _: True, release_hook=print) as group:
        for _ in range(100):
            with collwatch.Phase("loading", 60), group.host_call("fork"):
                child = os.fork()
                if child == 0:
                    assert isinstance(caught(group.work, 0, OP), collwatch.ForkedChildError)
                    assert isinstance(caught(collwatch.init), collwatch.ForkedChildError)
                    sys.exit(3)
            assert _exit_code(child) == 3
        assert collwatch.stats().groups == 1


def launcher_forks_first():
    collwatch.wait_for_all_pending_works()
    child = os.fork()
    if child == 0:
        _hang_in_host_call()
    assert _exit_code(child) == collwatch.EXIT_CODE


def exit_with_work_in_flight(driver):
    from rig import Gpu, cuda
    from watched import stuck_work

    gpu = Gpu()
    collwatch.init(action="abort")
    group = collwatch.Group("tp", 0, 1, drain_hook=lambda _: True, release_hook=print)
    stuck_work(gpu, group)
    threading.Thread(target=caught, args=(collwatch.wait_for_all_pending_works,), daemon=True).start()
    if driver == "shut_down":
        cuda.simShutdownDriver()
        time.sleep(0.3)
    sys.exit(7)


def signal_handlers(installed):
    numbers = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGCHLD, signal.SIGPROF, signal.SIGPIPE}
    seen = []
    if installed == "after":
        collwatch.init()
    for number in numbers:
        signal.signal(number, lambda number, _: seen.append(number))
    collwatch.init()
    for number in list(numbers) * 50:
        os.kill(os.getpid(), number)
        while number not in seen:
            time.sleep(0.001)
        seen.clear()


def sigwait(name):
    number = signal.Signals[name]
    collwatch.init()
    signal.pthread_sigmask(signal.SIG_BLOCK, {number})
    for _ in range(50):
        os.kill(os.getpid(), number)
        time.sleep(0.002)
        assert signal.sigtimedwait({number}, 10)


def broken_pipe():
    collwatch.init()
    reader, writer = os.pipe()
    os.close(reader)
    assert isinstance(caught(os.write, writer, b"x"), BrokenPipeError)


def own_crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    collwatch.init()
    ctypes.string_at(8)


def lost_stderr(how):
    collwatch.init(timeout=0.2, action="report")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if how == "closed":
        os.close(2)
    else:
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 2)
    with collwatch.host_call("connect"):
        next(notice for notice in collwatch.notices() if notice.kind == collwatch.NoticeKind.FAILURE)
        time.sleep(0.2)


def other_gpu():
    from rig import Gpu, check, cuda
    from watched import stuck_work

    gpu = Gpu(device=3)
    collwatch.init(action="abort")
    with collwatch.Group("tp", 0, 1, timeout=0.3, release_hook=gpu.release) as group:
        stuck_work(gpu, group)
        gpu.synchronize()
    for device in range(4):
        flags, active = ctypes.c_uint(), ctypes.c_int()
        check(cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active)))
        assert bool(active.value) == (device == 3)


def setting_made_after_start():
    collwatch.init().shutdown()
    os.environ["COLLWATCH_TIMEOUT"] = "0.3"
    collwatch.init()
    with collwatch.host_call("connect"):
        time.sleep(3600)


def open_file_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    collwatch.init()
    assert resource.getrlimit(resource.RLIMIT_NOFILE) == (256, hard)


def tight_address_space():
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), resource.RLIM_INFINITY))
    assert caught(collwatch.init).status == collwatch.Status.UNAVAILABLE


def at_the_limit(of, spare, when):
    """Whether or not there is room for a watchdog, the program runs to its end."""
    collwatch.wait_for_all_pending_works()
    if when == "after":
        collwatch.init(warn=0.1, action="report")
    if of == "files":
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        held = []
        while not caught(lambda: held.append(os.open("/", os.O_RDONLY))):
            pass
        for descriptor in held[: int(spare)]:
            os.close(descriptor)
    else:
        if os.getuid() == 0:
            os.setuid(40_000 + os.getpid() % 20_000)  # root has no limit
        resource.setrlimit(resource.RLIMIT_NPROC, (len(os.listdir("/proc/self/task")) + int(spare),) * 2)
    if error := caught(collwatch.init, warn=0.1, action="report"):
        assert error.status == collwatch.Status.UNAVAILABLE, error
        return
    for _ in range(3):
        with collwatch.Group("tp", 0, 1) as group, group.host_call("connect"):
            time.sleep(0.3)


def hundred_rounds():
    def run_rounds(count):
        for _ in range(count):
            with collwatch.init(), collwatch.Group("tp", 0, 1, release_hook=print), collwatch.host_call("connect"):
                pass
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    descriptors, threads = run_rounds(10)
    descriptors_after, threads_after = run_rounds(100)
    assert descriptors_after <= descriptors
    assert threads_after < threads + 20


def second_copy():
    collwatch.init()
    collwatch.Group("tp", 0, 1, drain_hook=lambda _: False)
    copy = ctypes.CDLL(os.path.abspath(shutil.copy(collwatch.library_path(), "libvendored.so")))
    assert copy.collwatchWaitForAllPendingWorks(ctypes.c_int64(0)) == collwatch.Status.TIMEOUT


def second_go_library(path):
    other = ctypes.CDLL(path)
    show(before=other.neighbourWork())
    collwatch.init()
    show(after=other.neighbourWork())
    _hang_in_host_call()


def _hang_in_host_call():
    collwatch.init()
    collwatch.set_timeout(0.3)
    with collwatch.host_call("connect"):
        time.sleep(3600)


def _exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


main(globals())
