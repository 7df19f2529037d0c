"""Drains and captures."""

import os
import signal
import threading
import time

import collwatch
from harness import caught, main, meet, show
from rig import NOT_READY, Gpu, check, create, cuda
from watched import Watched, stuck_work


class NaivePoller:
    """A framework's own watchdog, which queries an event for each collective from a thread in global capture mode."""

    def __init__(self, gpu):
        self._gpu = gpu
        self._events = []
        self._changed = threading.Condition()
        threading.Thread(target=self._poll, daemon=True).start()

    def watch(self):
        event = create(cuda.cuEventCreate, 2)
        check(cuda.cuEventRecord(event, self._gpu.stream))
        with self._changed:
            self._events.append(event)

    def drain(self, seconds):
        with self._changed:
            return self._changed.wait_for(lambda: not self._events, min(seconds, 60))

    def _poll(self):
        self._gpu.make_current()
        while True:
            time.sleep(0.0005)
            with self._changed:
                while self._events and cuda.cuEventQuery(self._events[0]) != NOT_READY:
                    cuda.cuEventDestroy_v2(self._events.pop(0))
                self._changed.notify_all()


def capture_after_warm_up(mode):
    rank = Watched().register()
    gpu, lost, sums = rank.gpu, 0, set()
    for round_number in range(1000):
        rank.all_reduce()
        with collwatch.Capture("step") as capture:
            gpu.begin_capture(mode)
            gpu.fill()
            assert rank.all_reduce().pending is None
            graph = gpu.end_capture()
            capture.end(graph)
        if graph is None:
            lost += 1
            continue
        executable = gpu.instantiate(graph)
        if round_number % 100 == 0:
            gpu.replay(executable)
            sums.add(gpu.read())
        check(cuda.cuGraphExecDestroy(executable))
    gpu.synchronize()
    meet()
    show(lost=lost, sums=sums, open_captures=collwatch.stats().open_captures)


def capture_beside_poller(rounds, hook):
    rank = Watched()
    gpu, poller, lost = rank.gpu, NaivePoller(rank.gpu), 0
    rank.register(drain_hook=poller.drain)
    for _ in range(int(rounds)):
        gpu.sleep(0.001)
        rank.all_reduce()
        poller.watch()
        if hook == "hook":
            collwatch.wait_for_all_pending_works()
        gpu.begin_capture()
        gpu.sleep(0)
        time.sleep(0.001)
        graph = gpu.end_capture()
        lost += graph is None
        if graph:
            check(cuda.cuGraphDestroy(graph))
        # A query that breaks a capture fails, so the poller's list is no proof that the work is done.
        gpu.synchronize()
        poller.drain(60)
    meet()
    show(lost=lost)


def stuck_group(**options):
    gpu = Gpu()
    collwatch.init(action="report")
    group = collwatch.Group("stuck", 0, 1, **options)
    stuck_work(gpu, group)
    return gpu, group


def drain_gives_up():
    gpu, group = stuck_group()
    show(look=repr(caught(collwatch.wait_for_all_pending_works, 0)))
    started = time.monotonic()
    show(own=repr(caught(collwatch.wait_for_all_pending_works, 0.35)), waited=time.monotonic() - started)
    group.set_timeout(0.5)
    show(stalled=repr(caught(collwatch.wait_for_all_pending_works)), check=repr(caught(group.check)))
    gpu.release()


def drain_lets_threads_run():
    gpu, group = stuck_group()
    threading.Timer(0.3, gpu.release).start()
    collwatch.wait_for_all_pending_works()
    show(pending=group.stats().pending_work, finished=group.stats().collectives)


def capture_with_work_pending():
    gpu, group = stuck_group()
    with collwatch.Capture("early", timeout=0.05) as capture:
        gpu.begin_capture()
        with group.work(gpu.stream, collwatch.Op(collwatch.OpKind.BARRIER)) as work:
            gpu.sleep(0)
        graph = gpu.end_capture()
        capture.end(graph)
    show(capture=repr(capture.pending), work=repr(work.pending), kept=graph is not None)
    gpu.release()


def interrupt(call):
    gpu, _ = stuck_group()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    calls = {
        "drain": collwatch.wait_for_all_pending_works,
        "capture": collwatch.Capture,
        "notices": lambda: next(collwatch.notices()),
    }
    show(raised=repr(caught(calls[call])), open_captures=collwatch.stats().open_captures)
    gpu.release()


def interrupt_before_hook():
    """The signal comes while C waits, so Python first meets it on the way into the hook."""
    gpu, group = stuck_group(drain_hook=lambda _: True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    raised = []

    def interrupt_and_release():
        os.kill(os.getpid(), signal.SIGINT)
        gpu.release()

    for _ in range(5):
        threading.Timer(0.15, interrupt_and_release).start()
        raised.append(type(caught(collwatch.wait_for_all_pending_works)).__name__)
        gpu.synchronize()
        stuck_work(gpu, group)
    gpu.release()
    show(raised=set(raised))


main(globals())
