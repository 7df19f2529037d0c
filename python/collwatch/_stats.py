"""Counts of what is and was watched."""

from __future__ import annotations

from typing import NamedTuple

from . import _abi
from ._library import library, raise_for

_ACTION_NAMES = {number: name for name, number in _abi.ACTIONS.items()}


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
    action: str | None


def read_stats(group: int) -> Stats:
    raw = _abi.Stats()
    raise_for(library().collwatchGetStats(group, raw))
    watching, *counts, action = (getattr(raw, field[0]) for field in raw._fields_)
    return Stats._make((bool(watching), *counts, _ACTION_NAMES.get(action)))
