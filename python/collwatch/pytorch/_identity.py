"""A rank's place in its job, where only init_process_group's arguments give it."""

from __future__ import annotations

import os
import socket
from typing import Any
from urllib.parse import parse_qsl, urlsplit

_LONGEST_ADDRESS = 120


def _given(arguments: dict[str, Any]) -> tuple[str, dict[str, str]]:
    address, _, query = (arguments.get("init_method") or "env://").partition("?")
    place = dict(parse_qsl(query))
    place.update({name: str(arguments[name]) for name in ("rank", "world_size") if arguments.get(name, -1) >= 0})
    return address, place


def place_in_world(arguments: dict[str, Any]) -> tuple[int, int] | None:
    """The rank and the world's size, where they are known before the call."""
    place = {name: os.environ.get(name.upper(), "") for name in ("rank", "world_size")} | _given(arguments)[1]
    rank, size = place["rank"].strip(), place["world_size"].strip()
    return (int(rank), int(size)) if rank.isdigit() and size.isdigit() and int(rank) < int(size) else None


def world_name(arguments: dict[str, Any]) -> str:
    """Tells the worlds of one job apart. Ranks may spell their host differently, so it has only the port or file."""
    address = _given(arguments)[0]
    if arguments.get("store") is not None:
        return str(getattr(arguments["store"], "port", ""))
    if address == "env://":
        return os.environ.get("MASTER_PORT", "").strip()
    return os.path.basename(address).rpartition(":")[2][-_LONGEST_ADDRESS:]


def variables(arguments: dict[str, Any]) -> dict[str, str]:
    """RANK may count something else, as Kubeflow's counts pods. A world of one says nothing about the job."""
    address, place = _given(arguments)
    launched = os.environ.get("RANK", "").strip()
    if (
        "rank" not in place
        or os.environ.get("COLLWATCH_RANK", "").strip()
        or (launched and place.get("world_size") == "1")
    ):
        return {}
    found = {
        "COLLWATCH_RANK": place["rank"],
        "COLLWATCH_WORLD_SIZE": place.get("world_size"),
        "COLLWATCH_JOB": None if launched else _job(address),
    }
    return {name: value for name, value in found.items() if value}


def _job(address: str) -> str | None:
    """Ranks that meet at one address are one job. The library itself finds that of env://."""
    if address == "env://":
        return None
    if urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1"):
        address = f"{socket.gethostname()}-{address}"
    return f"torch-{address[-_LONGEST_ADDRESS:]}"
