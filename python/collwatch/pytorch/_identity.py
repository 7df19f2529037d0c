"""A rank's place in its job, where only init_process_group's arguments give it."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import parse_qsl


def variables(arguments: dict[str, Any]) -> dict[str, str]:
    if "RANK" in os.environ or "COLLWATCH_RANK" in os.environ:
        return {}
    address, _, query = (arguments.get("init_method") or "env://").partition("?")
    place = dict(parse_qsl(query))
    place.update({name: str(arguments[name]) for name in ("rank", "world_size") if arguments.get(name, -1) >= 0})
    if "rank" not in place:
        return {}
    found = {
        "COLLWATCH_RANK": place["rank"],
        "COLLWATCH_WORLD_SIZE": place.get("world_size"),
        "COLLWATCH_JOB": _meeting_point(address, arguments.get("store")),
    }
    return {name: value for name, value in found.items() if value}


def _meeting_point(address: str, store: Any) -> str | None:
    """Ranks that meet at one address are one job. Hosts may spell a store's host differently, so it is left out."""
    if store is None:
        if address == "env://":
            return f"torch-{os.environ.get('MASTER_ADDR')}-{os.environ.get('MASTER_PORT')}"
        return f"torch-{address}"
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    where = getattr(store, "port", None) or getattr(store, "path", None)
    return f"torch-{where}" if where else None
