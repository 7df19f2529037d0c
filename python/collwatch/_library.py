"""Finds and loads libcollwatch, and turns its statuses into exceptions."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path
from types import SimpleNamespace

from . import _abi
from ._errors import Error, Status, make_error
from ._settings import setting

_SONAME = f"libcollwatch.so.{_abi.MAJOR}"


def prefix() -> Path:
    """The folder that holds this installation's bin/, lib/ and include/."""
    package = Path(__file__).resolve().parent
    # A wheel has the tree inside the package; CMake puts the package at lib/collwatch/python in the tree.
    for folder in (package / "_prefix", package.parent.parent.parent.parent):
        if (folder / "lib" / _SONAME).exists():
            return folder
    raise make_error(Status.UNAVAILABLE, f"{package} has no {_SONAME}: install it with pip, or set COLLWATCH_LIBRARY")


def library_path() -> str:
    """The library that this package loads, which is also the NCCL profiler plugin."""
    return setting("COLLWATCH_LIBRARY") or str(prefix() / "lib" / _SONAME)


@functools.cache
def library() -> SimpleNamespace:
    path = library_path()
    functions = SimpleNamespace()
    try:
        quick, blocking = ctypes.PyDLL(path), ctypes.CDLL(path)
        _check_version(path, quick.collwatchGetVersion())
        for loaded, signatures in ((quick, _abi.QUICK_CALLS), (blocking, _abi.BLOCKING_CALLS)):
            for name, argument_types in signatures.items():
                loaded_function = loaded[name]
                loaded_function.argtypes = argument_types
                setattr(functions, name, loaded_function)
    except (OSError, AttributeError) as cause:
        raise make_error(Status.UNAVAILABLE, f"cannot load the collwatch library: {cause}") from None
    functions.collwatchGetLastError.restype = ctypes.c_char_p
    return functions


def _check_version(path: str, version: int) -> None:
    major, minor = version // 10000, version // 100 % 100
    if major != _abi.MAJOR or minor < _abi.MINOR:
        needed = f"{_abi.MAJOR}.{_abi.MINOR} or a later {_abi.MAJOR}.x"
        raise make_error(Status.UNAVAILABLE, f"{path} is version {major}.{minor}, and this package needs {needed}")


def last_error(status: int) -> Error:
    return make_error(status, library().collwatchGetLastError().decode(errors="replace"))


def raise_for(status: int) -> None:
    if status:
        raise last_error(status)


def raise_for_close(status: int) -> None:
    """A forked child unwinds through its parent's `with` blocks, and has nothing to close."""
    if status and status != Status.FORKED_CHILD:
        raise last_error(status)
