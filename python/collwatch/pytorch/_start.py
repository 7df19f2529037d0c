"""Starts the watchdog as late as possible: a process that has started it cannot fork watched workers."""

from __future__ import annotations

import os
import threading

from .._process import start_unasked, stats
from .._settings import setting
from ._guard import or_note


class _Start:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._watching: bool | None = None

    def watching(self, variables: dict[str, str] | None = None) -> bool:
        """The first call starts the watchdog, with `variables` set meanwhile."""
        with self._lock:
            if self._watching is None:
                self._watching = False
                with or_note("this process is not watched"):
                    _init_with(variables or {})
                    self._watching = stats().watching
            return self._watching


def _init_with(variables: dict[str, str]) -> None:
    added = {name: value for name, value in variables.items() if not setting(name)}
    try:
        # putenv reaches C's getenv and leaves os.environ as it is.
        for name, value in added.items():
            os.putenv(name, value)
        start_unasked()
    finally:
        for name in added:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)


start = _Start()
os.register_at_fork(after_in_child=start.reset)
