"""Marks an engine's steps in one word of memory, which the watchdog reads. It is core.StepWord."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable
from typing import Any

from .._internal import internal
from .._library import raise_for
from .._raised import type_and_line
from ..pytorch._guard import or_note
from ..pytorch._start import start

Function = Callable[..., Any]
_ONE_STEP = 1 << 8


def _lasting_word() -> ctypes.c_uint64:
    """The watchdog still reads it while Python shuts down."""
    calloc = ctypes.CDLL(None).calloc
    calloc.argtypes, calloc.restype = (ctypes.c_size_t, ctypes.c_size_t), ctypes.c_void_p
    return ctypes.c_uint64.from_address(calloc(1, ctypes.sizeof(ctypes.c_uint64)))


class _Server:
    def __init__(self) -> None:
        # The table's, as core.StepFunction.
        self.functions: list[dict[str, object]] = []
        self._word = _lasting_word()
        self.reset()

    def reset(self) -> None:
        self._word.value = 0
        self.has_joined = self._is_watched = False

    def join(self, variables: dict[str, object], own_timeout: float, **part: object) -> None:
        """Starts the watchdog, with these settings unless the user has others. `part` is a snapshot.Server."""
        self.has_joined = True
        if start.watching({f"COLLWATCH_{name}": str(value) for name, value in variables.items() if value is not None}):
            description = {**part, "functions": self.functions, "own_timeout_ms": int(own_timeout * 1000)}
            raise_for(internal("JoinServer")(json.dumps(description).encode(), self._word))
            self._is_watched = True

    def marking(self, place: int, function: Function) -> Function:
        """Only the outermost of the marked calls counts."""
        word, mark = self._word, place + 1 + (0 if self.functions[place]["loads"] else _ONE_STEP)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if word.value % _ONE_STEP:
                return function(*args, **kwargs)
            word.value += mark
            try:
                return function(*args, **kwargs)
            except Exception as error:
                self._raised(error)
                raise
            finally:
                word.value -= word.value % _ONE_STEP

        return wrapper

    def beating(self, function: Function) -> Function:
        """The engine calls it to give a step its whole time again."""

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            self._word.value += _ONE_STEP
            return function(*args, **kwargs)

        return wrapper

    def _raised(self, error: Exception) -> None:
        if self._is_watched:
            with or_note("a step's exception is not recorded"):
                internal("StepRaised")(type_and_line(error).encode(errors="replace"))


server = _Server()
os.register_at_fork(after_in_child=server.reset)
