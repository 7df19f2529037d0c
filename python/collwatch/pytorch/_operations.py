"""Watches gloo's operations, and the first of NCCL's, where Python calls them on a process group."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from .._host_group import HostGroup
from .._work import OpKind
from ._guard import bracket, or_note
from ._owners import making_for
from ._patch import Function, Wrappers, wrap_attribute, wrap_everywhere
from ._rendezvous import Peers, world
from ._start import start

_METHODS = {
    OpKind.ALL_REDUCE: "allreduce allreduce_coalesced",
    OpKind.ALL_GATHER: "allgather _allgather_base allgather_coalesced allgather_into_tensor_coalesced "
    "all_gather_single all_gather_single_coalesced",
    OpKind.REDUCE_SCATTER: "reduce_scatter _reduce_scatter_base reduce_scatter_tensor_coalesced "
    "reduce_scatter_single reduce_scatter_single_coalesced",
    OpKind.BROADCAST: "broadcast",
    OpKind.REDUCE: "reduce",
    OpKind.ALL_TO_ALL: "alltoall alltoall_base all_to_all_single",
    OpKind.GATHER: "gather gather_single",
    OpKind.SCATTER: "scatter",
    OpKind.BARRIER: "barrier",
    OpKind.SEND: "send",
    OpKind.RECV: "recv",
}
_TRANSFERS = (OpKind.SEND, OpKind.RECV)
_UNWATCHED = "an operation of a process group is not watched"
# A wait fails as soon as a peer is gone. If the process ends of that, its record must still show the wait.
_FAILED_WAIT_SECONDS = 3.0

# gloo's operations that nobody has waited for yet.
_issued: weakref.WeakKeyDictionary[Any, tuple[HostGroup, OpKind, int, int]] = weakref.WeakKeyDictionary()
_collectives, _turning = Wrappers(), threading.RLock()


def install() -> None:
    owner = torch.distributed.ProcessGroup
    for kind, names in _METHODS.items():
        # Each pair that sends and receives may yet make a communicator.
        wrap = wrap_attribute if kind in _TRANSFERS else _collectives.wrap
        for name in names.split():
            wrap(owner, name, functools.partial(_operation, kind))
    wrap_attribute(owner, "monitored_barrier", _blocking_barrier)
    wrap_attribute(owner, "recv_anysource", _from_any_source)
    wrap_attribute(owner, "_start_coalescing", functools.partial(_batching, True))
    wrap_attribute(owner, "_end_coalescing", functools.partial(_batching, False))
    wrap_everywhere(torch.distributed, "_verify_params_across_processes", _starting_ddp)


def step_in() -> None:
    """For a new group."""
    with _turning:
        world.settled.clear()
        _collectives.turn(on=True)


def _step_aside_if_settled() -> None:
    # A group that cannot be read gets its note when it is used.
    with _turning, contextlib.suppress(Exception):
        groups = list(c10d._world.pg_backend_config)
        if all((peers := world.peers.get(id(group)) or world.add(group)) and peers.is_settled for group in groups):
            _collectives.turn(on=False)


def _peers(group: Any) -> Peers | None:
    peers = world.peers.get(id(group))
    if peers is None:
        with or_note(_UNWATCHED):
            peers = world.add(group) if start.watching() else None
    return peers


def _device(values: Any) -> str | None:
    """That of the first tensor, or else of a barrier's options."""
    for value in values:
        found = _device(value) if isinstance(value, (list, tuple)) else getattr(value, "device", None)
        if found is not None:
            return str(getattr(found, "type", found))
    return None


def _backend(peers: Peers, values: Any) -> str:
    names = set(peers.backends.values())
    return names.pop() if len(names) == 1 else peers.backends.get(_device(values) or "cpu", "")


def _peer(values: Any) -> int:
    """The root or the peer, or -1."""
    for value in values:
        rank = getattr(value, "rootRank", value)
        if isinstance(rank, int):
            return rank
    return -1


def _operation(kind: OpKind, method: Function) -> Function:
    is_transfer = kind in _TRANSFERS

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_transfer and id(self) in world.settled:
            return method(self, *args, **kwargs)
        peers = _peers(self)
        if peers and peers.is_settled and not is_transfer:
            world.settled.add(id(self))
            _step_aside_if_settled()
            return method(self, *args, **kwargs)
        if peers is None:
            return method(self, *args, **kwargs)
        values = (*args, *kwargs.values())
        backend = _backend(peers, values)
        pair = _peer(values) if is_transfer and not peers.in_batch else None
        if "nccl" in backend and pair not in peers.joined:
            with making_for(peers.owner), bracket(lambda: peers.join(pair, kind.name.lower())):
                return method(self, *args, **kwargs)
        work = method(self, *args, **kwargs)
        if backend == "gloo":
            _note_issued(peers, work, kind, _peer(values))
        return work

    return wrapper


def _note_issued(peers: Peers, work: Any, kind: OpKind, peer: int) -> None:
    with or_note(_UNWATCHED):
        _watch_waits()
        seq = peers.gloo().issue(kind, peer)
        if work is not None:
            _issued[work] = peers.gloo(), kind, peer, seq


@functools.cache
def _watch_waits() -> None:
    def wrap(wait: Function) -> Function:
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            if not (issued := _issued.get(self)):
                return wait(self, *args, **kwargs)
            with bracket(lambda: issued[0].wait(*issued[1:]), _FAILED_WAIT_SECONDS):
                return wait(self, *args, **kwargs)

        return wrapper

    wrap_attribute(torch.distributed.Work, "wait", wrap)


def _blocking_barrier(method: Function) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (peers := _peers(self)) is None or not peers.has_gloo:
            return method(self, *args, **kwargs)
        with bracket(lambda: peers.gloo().wait(OpKind.BARRIER, -1, peers.gloo().issue(OpKind.BARRIER, -1))):
            return method(self, *args, **kwargs)

    return wrapper


def _from_any_source(method: Function) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (peers := _peers(self)) and peers.has_gloo:
            with or_note(_UNWATCHED):
                peers.gloo().unwatch("it receives from any source")
        return method(self, *args, **kwargs)

    return wrapper


def _batching(begins: bool, method: Function) -> Function:
    """In a batch, sends and receives use the whole group's communicator."""

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if peers := _peers(self):
            peers.in_batch = begins
        return method(self, *args, **kwargs)

    return wrapper


def _starting_ddp(verify: Function) -> Function:
    """DistributedDataParallel issues its operations from C++."""

    def wrapper(group: Any, *args: Any, **kwargs: Any) -> Any:
        peers = _peers(group)
        backend = _backend(peers, args) if peers else ""
        if peers and backend == "gloo":
            with or_note(_UNWATCHED):
                peers.gloo().unwatch("DistributedDataParallel calls gloo from C++")
        if peers is None or "nccl" not in backend or None in peers.joined:
            return verify(group, *args, **kwargs)
        with making_for(peers.owner), bracket(lambda: peers.join(None, "call")):
            return verify(group, *args, **kwargs)

    return wrapper
