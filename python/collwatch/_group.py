"""A process group in the registry."""

from __future__ import annotations

import atexit
import ctypes
from collections.abc import Sequence

from . import _abi, _convert, _drain
from ._errors import Status
from ._library import library, raise_for, raise_for_close
from ._release import ReleaseHook, releases
from ._stats import Stats, read_stats
from ._work import Op, Work, begin_host_call, begin_work

_with_drain_hooks: set[int] = set()


class Group:
    """Registers a group. Create it with the group's GPU current, and unregister it before tearing it down.

    `comm` is an ncclComm_t, watched for errors and, with no release hook, released under abort.
    `drain_hook(seconds)` empties the owner's own list of work, and returns whether it is empty.
    `release_hook()` frees the group's stuck kernels under abort. It runs at most once, on a new thread.
    """

    def __init__(
        self,
        name: str,
        rank: int,
        size: int,
        *,
        global_ranks: Sequence[int] | None = None,
        timeout: _convert.Duration | None = None,
        comm: _convert.Pointer = None,
        nonblocking: bool = False,
        drain_hook: _drain.DrainHook | None = None,
        release_hook: ReleaseHook | None = None,
        releases_plugin: bool = False,
    ) -> None:
        for role, hook in (("drain_hook", drain_hook), ("release_hook", release_hook)):
            if hook is not None and not callable(hook):
                raise TypeError(f"{role} must be callable, not {hook!r}")
        config = _abi.GroupConfig(
            name=_convert.text("name", name),
            rank=_convert.integer("rank", rank, 31),
            nRanks=_convert.integer("size", size, 31),
            globalRanks=_rank_array(global_ranks, size),
            timeoutMs=_convert.setting_ms("timeout", timeout),
            comm=_convert.pointer("comm", comm),
            flags=(_abi.GROUP_NONBLOCKING_COMM if nonblocking else 0)
            | (0 if release_hook is None else _abi.GROUP_RELEASE_ON_NOTICE)
            | (_abi.GROUP_RELEASES_PLUGIN if releases_plugin else 0),
        )
        self._drain_key = 0
        if drain_hook is not None:
            self._drain_key = config.user = _drain.add_hook(drain_hook)
            config.drainHook = _drain.HOOK_ENTRY
        self.handle = self._register(config)
        self.comm_taken = False
        self._registered = bool(self.handle)
        if self._registered and drain_hook is not None:
            _with_drain_hooks.add(self.handle)
        if self._registered and release_hook is not None:
            releases.add(self.handle, release_hook)

    def _register(self, config: _abi.GroupConfig) -> int:
        handle = _abi.Handle()
        status = library().collwatchGroupRegister(config, handle)
        if not handle.value:
            _drain.remove_hook(self._drain_key)
        raise_for(status)
        return handle.value

    def unregister(self) -> None:
        """Leaves the registry, after any running hook. If `comm_taken` is then true, do not destroy `comm`."""
        if not self._registered:
            return
        self._registered = False
        try:
            status = library().collwatchGroupUnregister(self.handle)
            self.comm_taken = status == Status.COMM_TAKEN
            # The last shutdown has already removed every group.
            if status not in (Status.COMM_TAKEN, Status.NOT_INITIALIZED, Status.INVALID_HANDLE):
                raise_for_close(status)
        finally:
            _with_drain_hooks.discard(self.handle)
            _drain.remove_hook(self._drain_key)
            releases.remove(self.handle)

    def work(self, stream: _convert.Pointer, *ops: Op) -> Work:
        """Opens a bracket around one launch on `stream`: one operation, or a coalesced batch."""
        return begin_work(self.handle, stream, ops)

    def host_call(self, name: str) -> Work:
        """Opens a bracket around a call that blocks on the host."""
        return begin_host_call(self.handle, name)

    def check(self) -> None:
        """Raises GroupFailedError or StalledError. Under abort, call it after synchronizing."""
        raise_for(library().collwatchGroupCheck(self.handle))

    def set_timeout(self, timeout: _convert.Duration | None) -> None:
        """Changes the timeout, for work in flight too. None is the process's."""
        raise_for(library().collwatchGroupSetTimeout(self.handle, _convert.setting_ms("timeout", timeout)))

    def stats(self) -> Stats:
        return read_stats(self.handle)

    def __enter__(self) -> Group:
        return self

    def __exit__(self, *_: object) -> None:
        self.unregister()


def _rank_array(ranks: Sequence[int] | None, size: int) -> ctypes.Array[ctypes.c_int32] | None:
    if ranks is None:
        return None
    if len(ranks) != size:
        raise ValueError(f"global_ranks has {len(ranks)} ranks, but size is {size}")
    return (ctypes.c_int32 * size)(*(_convert.integer("a global rank", rank, 31) for rank in ranks))


@atexit.register
def _unregister_drain_hooks() -> None:
    """A drain from C must not call into an interpreter that is gone."""
    for handle in list(_with_drain_hooks):
        library().collwatchGroupUnregister(handle)
