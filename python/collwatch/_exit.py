"""A forked worker that has finished leaves by os._exit, which runs no exit handler."""

from __future__ import annotations

import functools
import os
from typing import NoReturn

from ._internal import internal, is_preloaded


@functools.cache
def report_finishing() -> None:
    """Has os._exit(0) tell the peers first, as the preload does by itself."""
    if is_preloaded():
        return
    leave, finish = os._exit, internal("Finish")

    def _exit(status: int) -> NoReturn:
        if status == 0:
            finish()
        leave(status)

    _exit.__module__, _exit.__qualname__ = "os", "_exit"  # by which pickle finds it
    os._exit = _exit
