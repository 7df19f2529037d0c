"""Gives the groups and communicators that an engine makes for one of its own groups that group's name, as tp:0."""

from __future__ import annotations

from typing import Any

from ..pytorch._guard import naming
from ._steps import Function


def choosing(choose: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        name = choose(*args, **kwargs)
        if _being_made:
            _world().chosen_name = str(name)
        return name

    return wrapper


def making_group(init: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        _being_made.append(init)
        try:
            return init(*args, **kwargs)
        finally:
            _being_made.pop()
            _world().chosen_name = ""

    return wrapper


def making_communicator(init: Function) -> Function:
    """The engine calls NCCL by itself, with no process group."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not (name := _world().chosen_name):
            return init(*args, **kwargs)
        with naming(lambda: name):
            return init(*args, **kwargs)

    return wrapper


_being_made: list[Function] = []


def _world() -> Any:
    """It needs PyTorch, which an engine's package alone does not import."""
    from ..pytorch._rendezvous import world

    return world
