"""The drain, and drain hooks written in Python."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import sys
import threading
import traceback
from collections.abc import Callable

from . import _abi
from ._convert import Duration
from ._errors import Status
from ._library import library, raise_for
from ._slices import slices_ms

DrainHook = Callable[[float], bool]


class _ThreadState(threading.local):
    # What hooks raised in the call under way; None if that call came from C.
    raised: list[BaseException] | None = None


_thread = _ThreadState()
_hooks: dict[int, DrainHook] = {}
_keys = itertools.count(1)


def wait_for_all_pending_works(timeout: Duration | None = None) -> None:
    """Waits for the eager work of every group, then runs the drain hooks. Ctrl-C interrupts it.

    A timeout of 0 only looks, and None leaves the limit to each work's own timeout.
    Raises DrainTimeoutError, StalledError or GroupFailedError, which name the work that held it.
    """
    ticket = ctypes.c_uint64()
    for length in slices_ms(timeout):
        status = call_with_hooks(library().collwatchWaitInSlices, ticket, length)
        if status != Status.TIMEOUT:
            break
    raise_for(status)


def call_with_hooks(function: Callable[..., int], *arguments: object) -> int:
    """Makes a C call that may run drain hooks, and raises what they raised."""
    raised: list[BaseException] = []
    outer, _thread.raised = _thread.raised, raised
    try:
        status = function(*arguments)
    finally:
        _thread.raised = outer
    if raised:
        raise raised[0]
    return status


def add_hook(hook: DrainHook) -> int:
    """Returns the `user` to register with HOOK_ENTRY."""
    _keep_interrupts()
    key = next(_keys)
    _hooks[key] = hook
    return key


def remove_hook(key: int) -> None:
    _hooks.pop(key, None)


def _run_hook(key: int, timeout_ms: int) -> int:
    try:
        return 0 if _hooks[key](math.inf if timeout_ms < 0 else timeout_ms / 1000) else 1
    except BaseException as error:
        if _thread.raised is None:
            traceback.print_exc()
        else:
            _thread.raised.append(error)
        return 1


HOOK_ENTRY = _abi.DrainHook(_run_hook)


@functools.cache
def _keep_interrupts() -> None:
    """A Ctrl-C that came during the C call is raised on entry to _run_hook, before its `try`, and ctypes drops it."""
    previous = sys.unraisablehook

    def on_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        error, trace = unraisable.exc_value, unraisable.exc_traceback
        if error and trace and trace.tb_frame.f_code is _run_hook.__code__ and _thread.raised is not None:
            _thread.raised.append(error)
        else:
            previous(unraisable)

    sys.unraisablehook = on_unraisable
