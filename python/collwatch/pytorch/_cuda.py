"""The two driver calls that PyTorch does not offer."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_int, c_void_p

_CAPTURE_STATUS_ACTIVE = 1
_CAPTURE_MODE_RELAXED = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def capturing_graph(stream: int) -> int | None:
    """The graph that `stream` is capturing into, or None if that capture is over or invalid."""
    status, graph = c_int(), c_void_p()
    error = _driver().cuStreamGetCaptureInfo_v2(c_void_p(stream), byref(status), None, byref(graph), None, None)
    return graph.value if not error and status.value == _CAPTURE_STATUS_ACTIVE else None


def leave_global_capture_mode() -> None:
    """Keeps this thread's calls from breaking another thread's capture."""
    _driver().cuThreadExchangeStreamCaptureMode(byref(c_int(_CAPTURE_MODE_RELAXED)))
