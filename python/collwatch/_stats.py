"""Counts of what is and was watched."""

from typing import NamedTuple

from . import _abi
from ._library import library, raise_for


class Stats(NamedTuple):
    watching: bool
    groups: int
    pending_work: int
    collectives: int
    transfers: int
    open_captures: int
    graphs: int
    replays: int
    warnings: int
    failures: int


def read_stats(group: int) -> Stats:
    raw = _abi.Stats()
    raise_for(library().collwatchGetStats(group, raw))
    watching, *counts = (getattr(raw, field[0]) for field in raw._fields_)
    return Stats(bool(watching), *counts)
