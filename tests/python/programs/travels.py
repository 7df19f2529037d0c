"""Programs at the far end of a launcher or a job's script."""

import os
import sys
from types import ModuleType, SimpleNamespace

from harness import RANK, idle, main, show


def hangs():
    from rig import Communicator, Gpu

    gpu = Gpu()
    comm = Communicator(gpu)
    if RANK == 0:
        comm.all_reduce()
    idle()


def shows_action():
    from rig import Communicator, Gpu

    Communicator(Gpu())
    import collwatch

    show(action=collwatch.stats().action)


def shows_bootstrap():
    show(arrived="_collwatch_bootstrap" in sys.modules, path=os.environ.get("PYTHONPATH"))


def connects_to_ray():
    """Ray's worker module is a stand-in, which keeps what the real one would send to the cluster."""
    from collwatch._launchers import hook_ray

    worker = sys.modules["ray._private.worker"] = ModuleType("worker")
    vars(worker).update(SCRIPT_MODE=0, connect=lambda **_: None)
    hook_ray()
    worker.connect(
        mode=0, job_config=SimpleNamespace(runtime_env={}, set_runtime_env=lambda env: show(**env["env_vars"]))
    )


def uses_the_whole_api():
    import collwatch

    # Under the preload, none of these needs an init.
    collwatch.set_timeout(0.001)
    collwatch.check()
    collwatch.pytorch.enable()
    with collwatch.Phase("load", 1), collwatch.host_call("connect"), collwatch.Group("early", 0, 1):
        assert (collwatch.stats().watching, collwatch.verdict(), list(collwatch.notices())) == (False, None, [])
    with collwatch.init(timeout=0.001, action="abort"):
        with collwatch.Group("tp", 0, 1, comm=8, drain_hook=lambda _: False, release_hook=print) as group:
            with group.host_call("split"), group.work(0, collwatch.Op(collwatch.OpKind.BARRIER)) as work:
                collwatch.wait_for_all_pending_works(0)
            with collwatch.Capture("decode") as capture:
                capture.end(1234)
            group.set_timeout(1)
            group.check()
            assert (work.pending, capture.pending, group.stats().collectives) == (None, None, 0)
        assert not group.comm_taken
    assert os.path.exists(collwatch.library_path())
    assert (collwatch.prefix() / "bin/collwatch").exists()
    with open("/proc/self/maps") as maps:
        show(untouched="libcollwatch-go" not in maps.read() and "NCCL_PROFILER_PLUGIN" not in os.environ)


if __name__ == "__main__":
    main(globals())
