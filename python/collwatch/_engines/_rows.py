"""What the table's rows mean, and how one is applied."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._settings import setting
from ..pytorch._guard import note
from ._steps import Function, server


class Marks(enum.Enum):
    STEP = enum.auto()
    # Loading or compiling, which has no deadline.
    LOAD = enum.auto()


class Row(NamedTuple):
    """A function, by its path from its module. `wrap` goes around the marks."""

    path: str
    marks: Marks | None = None
    wrap: Callable[[Function], Function] | None = None
    # Only some releases have it, and the others need nothing in its place.
    optional: bool = False


def apply(engine: str, home: object, rows: Sequence[Row]) -> None:
    for row in rows:
        *owners, name = row.path.split(".")
        try:
            owner = functools.reduce(getattr, owners, home)
            wrapper = original = getattr(owner, name)
        except AttributeError:
            if not row.optional:
                lacks(engine, row.path)
            continue
        if row.marks:
            wrapper = server.marking(server.functions.index(describe(row)), wrapper)
        if row.wrap:
            wrapper = row.wrap(wrapper)
        setattr(owner, name, functools.wraps(original)(wrapper))


def describe(row: Row) -> dict[str, object]:
    return {"name": row.path, "loads": row.marks is Marks.LOAD}


def lacks(engine: str, name: str) -> None:
    if is_first_to_mark(f"lacks-{name}"):
        note(f"this release of {engine} has no {name}", "what runs in its place is watched as in any other program")


def is_first_to_mark(name: str) -> bool:
    """Leaves a file in the folder of `collwatch run`. On a host that lacks the folder, every process is the first."""
    with contextlib.suppress(OSError):
        if folder := setting("COLLWATCH_RUN_DIR"):
            try:
                os.close(os.open(os.path.join(folder, name), os.O_CREAT | os.O_EXCL, 0o600))
            except FileExistsError:
                return False
    return True
