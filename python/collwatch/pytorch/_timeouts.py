"""Follows PyTorch's timeouts upwards, so that collwatch's default ends no job that PyTorch was told to wait for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from .._convert import setting_ms
from .._internal import internal
from .._library import raise_for
from ._guard import or_note
from ._owners import owners

_DEFAULT = timedelta(seconds=540)
# PyTorch's default for NCCL, which collwatch's is meant to precede.
PYTORCH_DEFAULT = timedelta(minutes=10)

_for_good = _DEFAULT
_longest_barrier = timedelta()
_for_now: list[timedelta] = []
_extension = timedelta()
_in_force = _DEFAULT


def allow(timeout: timedelta | None) -> None:
    global _for_good
    if timeout is not None:
        _for_good = max(_for_good, timeout)
        _apply()


def allow_barrier(timeout: timedelta) -> None:
    """For one that does not block, and whose end cannot be seen from here."""
    global _longest_barrier
    _longest_barrier = max(_longest_barrier, timeout)
    allow(timeout)


def extend(extension: timedelta) -> None:
    """PyTorch takes such an extension back when the next collective ends, which cannot be seen from here."""
    global _extension
    _extension += max(extension, timedelta())
    _apply()


@contextlib.contextmanager
def allowing(timeout: timedelta | None) -> Iterator[None]:
    timeout = timeout or _DEFAULT
    _for_now.append(timeout)
    try:
        _apply()
        yield
    finally:
        _for_now.remove(timeout)
        _apply()


def _apply() -> None:
    global _in_force
    owners.stretch(max([_longest_barrier, *_for_now]), _extension)
    wanted = max([_for_good, *_for_now]) + _extension
    if wanted != _in_force:
        with or_note("the timeout does not follow PyTorch's"):
            raise_for(internal("SuggestTimeout")(setting_ms("timeout", wanted)))
            _in_force = wanted
