"""Wraps PyTorch's functions in place."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]


def wrap_attribute(owner: object, name: str, wrap: Wrap) -> bool:
    """Returns False if this release of PyTorch has no such attribute."""
    original = getattr(owner, name, None)
    if original is None:
        return False
    wrapper = wrap(original)
    # pybind11 takes a wrapper for a Python subclass's override, and calls it again and again, unless
    # it comes from a function of the method's name whose first argument is the object.
    wrapper.__code__ = wrapper.__code__.replace(co_name=name)
    setattr(owner, name, functools.wraps(original)(wrapper))
    return True


class Wrappers:
    """Wrappers of a class's methods that can step aside, and then cost nothing."""

    def __init__(self) -> None:
        self._methods: list[tuple[type, str, Any, Any]] = []
        self.are_on = True

    def wrap(self, owner: type, name: str, wrap: Wrap) -> None:
        original = vars(owner).get(name)
        if wrap_attribute(owner, name, wrap) and original is not None:
            self._methods.append((owner, name, original, vars(owner)[name]))

    def turn(self, on: bool) -> None:
        if on != self.are_on:
            self.are_on = on
            for owner, name, original, wrapper in self._methods:
                # Another library may have put its own wrapper around either.
                if vars(owner).get(name) is (original if on else wrapper):
                    setattr(owner, name, wrapper if on else original)


def wrap_everywhere(home: ModuleType, name: str, wrap: Wrap) -> None:
    """Also reaches the modules that have already run `from home import name`."""
    original = getattr(home, name, None)
    if not wrap_attribute(home, name, wrap):
        return
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Plain attribute access would make a lazy module load itself.
            namespace = object.__getattribute__(module, "__dict__")
            if namespace.get(name) is original:
                namespace[name] = getattr(home, name)
