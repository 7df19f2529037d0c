"""Finds the calls by which a program lengthens a wait, other than by making a group in the usual way."""

from __future__ import annotations

import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from . import _operations, _timeouts
from ._backends import is_nccl, nccl_groups
from ._guard import or_note
from ._owners import owners
from ._patch import Function, wrap_attribute, wrap_everywhere
from ._start import start

_UNFOLLOWED = "the timeout does not follow PyTorch's"


class _Thread(threading.local):
    # What PyTorch calls underneath a wrapper that has already followed the timeout.
    covered = False


_thread = _Thread()


def install() -> None:
    native = torch._C._distributed_c10d
    for name in ("ProcessGroup", "Backend", "ProcessGroupNCCL"):
        owner = getattr(native, name, object)
        for method, wrap in (
            ("set_timeout", _setting),
            ("_set_default_timeout", _setting),
            ("barrier", _barrier),
            ("_add_ephemeral_timeout", _extending),
            ("_register_backend", _registering),
        ):
            if method in vars(owner):
                wrap_attribute(owner, method, wrap)
    if hasattr(native, "ProcessGroupNCCL"):
        wrap_attribute(native.ProcessGroupNCCL, "__init__", _constructing)
    wrap_everywhere(c10d, "barrier", _waiting)
    wrap_everywhere(c10d, "_add_ephemeral_timeout_for_all_pgs", _extending)


def _timeout_among(args: tuple[Any, ...], kwargs: dict[str, Any]) -> timedelta | None:
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch._C._distributed_c10d.BarrierOptions):
            value = value.timeout
        if isinstance(value, timedelta):
            return value
    return None


def _covering(function: Function, *args: Any, **kwargs: Any) -> Any:
    covered, _thread.covered = _thread.covered, True
    try:
        return function(*args, **kwargs)
    finally:
        _thread.covered = covered


def _follow(allow: Callable[[timedelta], None], group: Any, timeout: timedelta | None) -> None:
    with or_note(_UNFOLLOWED):
        if timeout and timeout > timedelta() and not _thread.covered and is_nccl(group) and start.watching():
            allow(timeout)


def _setting(method: Function) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        _follow(_timeouts.allow, self, _timeout_among(args, kwargs))
        try:
            return method(self, *args, **kwargs)
        finally:
            owners.refresh()

    return wrapper


def _barrier(method: Function) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        _follow(_timeouts.allow_barrier, self, _timeout_among(args, kwargs))
        return method(self, *args, **kwargs)

    return wrapper


def _follow_backend(backend: Any) -> None:
    timeout = backend.options._timeout
    if timeout > _timeouts.PYTORCH_DEFAULT and start.watching():
        _timeouts.allow(timeout)


def _constructing(method: Function) -> Function:
    """A backend can be used with no process group around it."""

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        method(self, *args, **kwargs)
        with or_note(_UNFOLLOWED):
            _follow_backend(self)

    return wrapper


def _registering(method: Function) -> Function:
    """Some libraries put a group together by hand, from a backend that already has its timeout."""

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with or_note(_UNFOLLOWED):
            _operations.step_in()
            for backend in (*args, *kwargs.values()):
                if isinstance(backend, torch._C._distributed_c10d.Backend) and is_nccl(backend):
                    _follow_backend(backend)
        return method(self, *args, **kwargs)

    return wrapper


def _extending(function: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with or_note(_UNFOLLOWED):
            extension = _timeout_among(args, kwargs)
            if extension and not _thread.covered and nccl_groups() and start.watching():
                _timeouts.extend(extension)
        return _covering(function, *args, **kwargs)

    return wrapper


def _waiting(barrier: Function) -> Function:
    """A barrier that blocks needs its timeout only until it returns."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        timeout = _timeout_among(args, kwargs)
        if not timeout or kwargs.get("async_op") or any(args[1:2]) or not start.watching():
            return barrier(*args, **kwargs)
        with _timeouts.allowing(timeout):
            return _covering(barrier, *args, **kwargs)

    return wrapper
