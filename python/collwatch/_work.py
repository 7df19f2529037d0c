"""Brackets around launches and blocking host calls."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from . import _abi, _convert
from ._errors import Error, Status
from ._library import last_error, library, raise_for, raise_for_close


class OpKind(enum.IntEnum):
    CUSTOM = 0
    ALL_REDUCE = 1
    ALL_GATHER = 2
    REDUCE_SCATTER = 3
    BROADCAST = 4
    REDUCE = 5
    ALL_TO_ALL = 6
    GATHER = 7
    SCATTER = 8
    BARRIER = 9
    SEND = 10
    RECV = 11


class Op(NamedTuple):
    """One operation. `peer` is the root, or a send's or receive's peer, as a rank in the group."""

    kind: OpKind
    elements: int = 0
    nccl_type: int | None = None
    peer: int = 0


class Work:
    """An open bracket. Its `with` block ends it, or cancels it on an exception.

    `pending` is a PendingWorkError if the work is being captured while its group has eager work pending.
    """

    def __init__(self, handle: int, pending: Error | None = None) -> None:
        self._handle = handle
        self.pending = pending

    def end(self) -> None:
        """Closes the bracket, once the kernels are on the stream or the host call has returned."""
        handle, self._handle = self._handle, 0
        if handle:
            raise_for_close(library().collwatchWorkEnd(handle))

    def cancel(self) -> None:
        """Closes a bracket in which nothing was launched."""
        handle, self._handle = self._handle, 0
        if handle:
            raise_for_close(library().collwatchWorkCancel(handle))

    def __enter__(self) -> Work:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type is None:
            self.end()
        else:
            self.cancel()


def begin_work(group: int, stream: _convert.Pointer, ops: Sequence[Op]) -> Work:
    array = (_abi.Op * len(ops))(*map(_to_c, ops))
    handle = _abi.Handle()
    status = library().collwatchWorkBegin(group, _convert.pointer("stream", stream), array, len(ops), handle)
    if status == Status.PENDING_WORK:
        return Work(handle.value, last_error(status))
    raise_for(status)
    return Work(handle.value)


def begin_host_call(group: int, name: str) -> Work:
    handle = _abi.Handle()
    raise_for(library().collwatchHostCallBegin(group, _convert.text("name", name), handle))
    return Work(handle.value)


def _to_c(op: Op) -> _abi.Op:
    if not isinstance(op, Op):
        raise TypeError(f"expected a collwatch.Op, not {op!r}")
    return _abi.Op(
        kind=_convert.integer("kind", op.kind, 31),
        type=0 if op.nccl_type is None else _convert.integer("nccl_type", op.nccl_type, 30) + 1,
        count=_convert.integer("elements", op.elements, 64),
        peer=_convert.integer("peer", op.peer, 31),
    )
