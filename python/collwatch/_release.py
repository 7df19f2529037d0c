"""Release hooks written in Python.

A callback from one of the library's threads could crash an exiting interpreter, so a Python thread waits for notices.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from . import _abi
from ._library import library
from ._notices import NoticeKind

ReleaseHook = Callable[[], object]


class _Releases:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._hooks: dict[int, ReleaseHook] = {}
        self._asked: set[int] = set()
        self._running: dict[int, threading.Thread] = {}
        self._listening = False
        self._added = False

    def add(self, group: int, hook: ReleaseHook) -> None:
        with self._lock:
            self._hooks[group] = hook
            self._added = True
            self._start_if_asked(group)
            if not self._listening:
                threading.Thread(target=self._listen, name="collwatch-notices", daemon=True).start()
                self._listening = True

    def remove(self, group: int) -> None:
        """Waits for the hook if it runs on another thread. It never starts afterwards."""
        with self._lock:
            self._hooks.pop(group, None)
            self._asked.discard(group)
            thread = self._running.pop(group, None)
        if thread and thread is not threading.current_thread():
            thread.join()

    def _start_if_asked(self, group: int) -> None:
        # Each release has its own thread, since one may block until another has run.
        if group in self._asked and group in self._hooks:
            thread = threading.Thread(target=self._hooks.pop(group), name="collwatch-release", daemon=True)
            self._running[group] = thread
            thread.start()

    def _listen(self) -> None:
        while True:
            notice = _abi.Notice()
            while not library().collwatchNoticeWait(notice, _abi.NO_TIMEOUT):
                if notice.kind == NoticeKind.RELEASE:
                    with self._lock:
                        self._asked.add(notice.group)
                        self._start_if_asked(notice.group)
            # collwatch has shut down, but may have been started again since.
            with self._lock:
                self._listening, self._added = self._added, False
                if not self._listening:
                    return


releases = _Releases()
os.register_at_fork(after_in_child=releases.reset)
