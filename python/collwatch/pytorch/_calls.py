"""Hands over PyTorch's own record of where each collective was called, once a stall makes it wanted."""

from __future__ import annotations

import _thread
import functools
import importlib
import os

import torch

from .._internal import internal
from . import _cuda
from ._backends import cuda_backend, nccl_groups
from ._guard import or_note
from ._owners import owners


@functools.cache
def offer() -> None:
    # The program's own list of its threads stays as it is.
    _thread.start_new_thread(_serve, ())


def _serve() -> None:
    dump = b""
    while internal("OfferDump")(dump, len(dump)) == 0:
        dump = b""
        owners.refresh()  # a program can also write a timeout into a group's options
        with or_note("cannot tell which lines made the last calls"):
            _cuda.prepare_thread(None)
            dump = _dump()


class _Inductor:
    """PyTorch looks for its compiler's code cache as it dumps, and that would import the compiler, for seconds."""

    def __getattr__(self, name: str) -> object:
        if name == "codecache":
            raise AttributeError(name)
        return getattr(importlib.import_module("torch._inductor"), name)


def _read_recorder() -> bytes:
    """From PyTorch 2.16 on, each backend has a recorder under its name, and NCCL's old one stays empty."""
    native, backend = torch._C._distributed_c10d, "nccl"
    if hasattr(native, "FlightRecorderHook"):
        backend = next((cuda_backend(group).name() for group in nccl_groups()), backend)
    if backend != "nccl":
        return bytes(native._dump_fr_trace(True, True, False, backend))
    return bytes(native._dump_nccl_trace(True, True, False)) if hasattr(native, "_dump_nccl_trace") else b""


def _dump() -> bytes:
    stand_in = _Inductor()
    vars(torch).setdefault("_inductor", stand_in)
    try:
        return _read_recorder()
    finally:
        if vars(torch)["_inductor"] is stand_in:
            del vars(torch)["_inductor"]


os.register_at_fork(after_in_child=offer.cache_clear)
