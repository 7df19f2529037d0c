"""Tells the library each process group's name and timeout, and how to know the communicators that C++ makes for it."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from .._internal import internal
from ._backends import cuda_backend, uses_nccl
from ._guard import or_note

_UNKNOWN = "a process group's name and timeout are not known"
_LINGERING = ("nccl", "nccl2", "nccl-lazy")
_MILLISECOND = timedelta(milliseconds=1)
_numbers = itertools.count(1)


class Owner:
    def __init__(self, name: str, timeout: timedelta | None) -> None:
        self.number, self.name = next(_numbers), name
        self._timeout = timeout
        self._options: Any = None
        self._config, self._lingers = 0, False
        self._told: tuple[bytes, int, int, bool] | None = None

    def adopt(self, group: Any) -> None:
        """From now on the timeout is the backend's. Its options are kept alive, so that no other has their address."""
        # A group that is wrapped for debugging has no options, nor an old release the address.
        with contextlib.suppress(AttributeError, RuntimeError):
            backend = cuda_backend(group) if uses_nccl(group) else group._get_backend(torch.device("cpu"))
            self._options = backend.options
            # A group that can be reconfigured outlives its timeout.
            self._lingers = backend.name() in _LINGERING and not getattr(self._options, "enable_reconfigure", False)
            self._config = self._options.config.unsafe_get_ptr()

    def tell(self, at_least: timedelta, extension: timedelta) -> None:
        timeout = getattr(self._options, "_timeout", self._timeout)
        milliseconds = (max(timeout, at_least) + extension) // _MILLISECOND if timeout else 0
        if (told := (self.name.encode(), self._config, milliseconds, self._lingers)) != self._told:
            internal("Owner")(self.number, *told)
            self._told = told


class _Thread(threading.local):
    owner: Owner | None = None


_thread = _Thread()


class _Owners:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._of: weakref.WeakKeyDictionary[Any, Owner] = weakref.WeakKeyDictionary()
        self._all: set[Owner] = set()
        self._new: set[Owner] = set()
        self._stretch = timedelta(), timedelta()

    def of(self, group: Any, name: str) -> Owner:
        """The name is for a group whose making was not seen."""
        with self._lock:
            if group not in self._of:
                with self.creating(name, None, nested=False):
                    self.adopt(group)
            return self._of[group]

    @contextlib.contextmanager
    def creating(self, name: str, timeout: timedelta | None, nested: bool = True) -> Iterator[None]:
        """The block makes a group, and calls `adopt` with it. PyTorch's functions for that call each other."""
        if nested and _thread.owner:
            yield
            return
        owner = Owner(name, timeout)
        with self._lock:
            self._new.add(owner)
            self.refresh()
        try:
            with making_for(owner):
                yield
        finally:
            with self._lock:
                self._new.discard(owner)
                self.refresh()

    def adopt(self, group: Any) -> None:
        with self._lock:
            if _thread.owner and group not in self._of:
                _thread.owner.adopt(group)
                self._of[group] = _thread.owner

    def stretch(self, at_least: timedelta, extension: timedelta) -> None:
        """Makes room for the waits that the program has lengthened by other means than a group's timeout."""
        with self._lock:
            self._stretch = at_least, extension
            self.refresh()

    def refresh(self) -> None:
        with self._lock, or_note(_UNKNOWN):
            alive = {owner for group, owner in list(self._of.items()) if group in c10d._world.pg_backend_config}
            gone, self._all = self._all - alive - self._new, alive | self._new
            for owner in gone:
                internal("Owner")(owner.number, None, 0, 0, False)
            for owner in self._all:
                owner.tell(*self._stretch)


@contextlib.contextmanager
def making_for(owner: Owner | None) -> Iterator[None]:
    """The communicators and host groups that this thread makes in the block are the owner's."""

    def choose(chosen: Owner | None) -> None:
        _thread.owner = chosen
        with or_note(_UNKNOWN):
            internal("MakeFor")(chosen.number if chosen else 0)

    outer = _thread.owner
    choose(owner)
    try:
        yield
    finally:
        choose(outer)


owners = _Owners()
os.register_at_fork(after_in_child=owners.reset)
