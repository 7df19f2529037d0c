"""A process's place in an SGLang server, whose ranks each have a scheduler."""

from __future__ import annotations

import inspect
import os
import socket
from typing import Any

from ..pytorch._guard import or_note
from ._steps import Function, server

NAME = "SGLang"
_UNSEEN = "SGLang's steps are not watched"

# Those of run_scheduler_process.
_arguments: dict[str, Any] = {}


def starting(run: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with or_note(_UNSEEN):
            _arguments.update(inspect.signature(run).bind(*args, **kwargs).arguments)
        return run(*args, **kwargs)

    return wrapper


def joining(init: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _arguments and not server.has_joined:
            with or_note(_UNSEEN):
                given = inspect.signature(init).bind(*args, **kwargs).arguments
                _join(_arguments["server_args"], given["rank"], given["world_size"])
        return init(*args, **kwargs)

    return wrapper


def _join(options: Any, rank: int, size: int) -> None:
    # With data-parallel attention, the replicas are all in one world.
    shares_a_world = getattr(options, "enable_dp_attention", False) or (getattr(options, "attn_dp_size", 1) or 1) > 1
    replica = 0 if shares_a_world else _arguments["dp_rank"] or 0
    launch = f"{socket.gethostname()}-{os.getppid()}"
    server.join(
        {
            "JOB": f"sglang-{options.dist_init_addr or launch}",
            "RANK": replica * size + rank,
            "WORLD_SIZE": None if replica else size,
        },
        options.watchdog_timeout or 0,
        engine=NAME,
        id=launch,
        replica=replica,
    )
