"""Drains before each capture, and marks whole graphs."""

from __future__ import annotations

import os
import sys
import weakref
from typing import Any

import torch

from .._capture import Capture
from .._drain import call_with_hooks
from .._internal import internal, is_preloaded
from . import _cuda
from ._guard import or_note
from ._patch import Function, wrap_attribute
from ._start import start

_UNMARKED = "a graph is not watched as a whole"
_LIBRARY_FOLDERS = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__))

# Every graph that PyTorch has begun to capture, with its Capture and stream until that ends.
graphs: weakref.WeakKeyDictionary[Any, tuple[Capture, int] | None] = weakref.WeakKeyDictionary()


def install() -> None:
    graph_class = torch.cuda.CUDAGraph
    wrap_attribute(graph_class, "capture_begin", _drain_first)
    # Where capture_end has two halves, PyTorch also calls the first on its own.
    if not wrap_attribute(graph_class, "capture_end_pre", _mark_first):
        wrap_attribute(graph_class, "capture_end", _mark_first)


def _drain_first(capture_begin: Function) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        opened = None
        if start.watching():
            with or_note(_UNMARKED):
                stream = torch.cuda.current_stream().cuda_stream
                opened = _open_capture(), stream
        try:
            result = capture_begin(self, *args, **kwargs)
        except BaseException:
            _close_capture(opened, began=False)
            raise
        graphs[self] = opened
        return result

    return wrapper


def _mark_first(capture_end: Function) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if opened := graphs.get(self):
            graphs[self] = None
            _close_capture(opened, began=True)
        return capture_end(self, *args, **kwargs)

    return wrapper


def _open_capture() -> Capture:
    call_with_hooks(internal("DrainBriefly"))
    return Capture(_caller(), 0)


def _close_capture(opened: tuple[Capture, int] | None, began: bool) -> None:
    if opened:
        capture, stream = opened
        with or_note(_UNMARKED), capture:
            # The preload has taken the name, and watches the graph's launches with no nodes added.
            capture.end(_cuda.capturing_graph(stream) if began and not is_preloaded() else None)


def _caller() -> str | None:
    """The innermost line of the program itself, such as "serve.py:120". A compiled graph also has its function."""
    frame, compiled = sys._getframe().f_back, False
    while frame:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        # That includes the files that Inductor generates, wherever its cache is.
        compiled = compiled or module.startswith("torch._inductor")
        if not (code.co_filename.startswith(("<", *_LIBRARY_FOLDERS)) or module.startswith(("torch.", "contextlib"))):
            line = f"{os.path.basename(code.co_filename)}:{frame.f_lineno}"
            return f"{getattr(code, 'co_qualname', code.co_name)} ({line})" if compiled else line
        frame = frame.f_back
    return None
