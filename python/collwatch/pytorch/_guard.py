"""Keeps the adapter's own trouble away from the program."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from .._internal import internal
from .._work import Work

_noted: set[str] = set()


def note(topic: str, detail: object) -> None:
    """Prints one line, once for each topic."""
    if topic in _noted:
        return
    _noted.add(topic)
    with contextlib.suppress(OSError):
        if os.get_inheritable(2):  # otherwise it is a file that has only taken the number
            os.write(2, f"collwatch: note: {topic}: {detail}\n".encode(errors="replace"))


@contextlib.contextmanager
def or_note(topic: str) -> Iterator[None]:
    """Turns an exception into a note."""
    try:
        yield
    except Exception as error:
        note(topic, error)


@contextlib.contextmanager
def bracket(begin: Callable[[], Work | None], linger: float = 0) -> Iterator[None]:
    """Runs its block inside what `begin` opens, or failing that, unwatched. An error leaves it open for `linger`."""
    topic, work = "a wait for other ranks is not watched", None
    with or_note(topic):
        work = begin()

    def end() -> None:
        with or_note(topic):
            if work:
                work.end()

    try:
        yield
    except BaseException:
        with or_note(topic):
            timer = threading.Timer(linger, end)
            timer.daemon = True
            timer.start() if linger else end()
        raise
    end()


@contextlib.contextmanager
def naming(name: Callable[[], str]) -> Iterator[None]:
    """Names the communicators that this thread makes in the block."""
    topic = "a communicator does not get its group's name"
    with or_note(topic):
        internal("Name")(name().encode())
    try:
        yield
    finally:
        with or_note(topic):
            internal("Name")(None)
