"""The library's calls for collwatch's own hooks. They are in no header."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64
from typing import Any

from . import _abi
from ._library import library_path

_SIGNATURES = {
    "HostGroup": (c_char_p, POINTER(_abi.GroupConfig), POINTER(_abi.Handle)),
    "Meet": (_abi.Handle, c_char_p, c_int, POINTER(c_int32), c_size_t, POINTER(_abi.Handle)),
    "Issue": (_abi.Handle, c_int, c_int, POINTER(c_uint64)),
    "Await": (_abi.Handle, c_int, c_int, c_uint64, POINTER(_abi.Handle)),
    "Unwatched": (_abi.Handle, c_char_p),
    "Name": (c_char_p,),
    "Owner": (c_uint64, c_char_p, c_size_t, c_int64, c_int),
    "MakeFor": (c_uint64,),
    "OfferDump": (c_char_p, c_size_t),
    "OfferStore": (c_char_p,),
    "JoinServer": (c_char_p, POINTER(c_uint64)),
    "StepRaised": (c_char_p,),
    "AdapterOn": (),
    "Start": (),
    "DrainBriefly": (),
    "Finish": (),
    "SuggestTimeout": (c_int64,),
}
_BLOCKING = ("DrainBriefly", "OfferDump", "Start", "StepRaised")


@functools.cache
def internal(name: str) -> Any:
    function = (ctypes.CDLL if name in _BLOCKING else ctypes.PyDLL)(library_path())[f"collwatchInternal{name}"]
    function.argtypes = _SIGNATURES[name]
    return function


@functools.cache
def is_preloaded() -> bool:
    return hasattr(ctypes.CDLL(None), "collwatchInternalPreload")
