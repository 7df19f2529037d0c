"""Two ranks, of which rank 1 stays away."""

import threading

import collwatch
from harness import RANK, caught, idle, main, meet, show, start_clock, until_it_raises
from watched import Watched


def eager():
    rank = Watched().register(timeout=2)
    start_clock()
    if RANK == 1:
        idle()
    rank.all_reduce()
    rank.gpu.synchronize()


def replay():
    rank = Watched().register()
    with collwatch.Capture("decode") as capture:
        rank.gpu.begin_capture()
        rank.all_reduce()
        graph = rank.gpu.end_capture()
        capture.end(graph)
    executable = rank.gpu.instantiate(graph)
    rank.gpu.replay(executable)
    rank.gpu.synchronize()
    collwatch.set_timeout(2)
    start_clock()
    if RANK == 1:
        idle()
    rank.gpu.replay(executable)
    rank.gpu.synchronize()


def abort(release_by):
    rank = Watched(action="abort")

    def hook():
        show(hook_thread=threading.current_thread().name)
        rank.comm.abort()

    rank.register(timeout=2, **({"release_hook": hook} if release_by == "hook" else {"comm": rank.comm.handle}))
    start_clock()
    if RANK == 0:
        rank.all_reduce()
        rank.gpu.synchronize()
        show(check=repr(caught(rank.group.check)), launch=repr(caught(rank.all_reduce)))
    else:
        show(check=repr(until_it_raises(rank.group.check)))
    meet()
    rank.group.unregister()
    show(comm_taken=rank.group.comm_taken)


main(globals())
