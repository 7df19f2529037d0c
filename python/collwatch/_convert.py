"""Python values to C values. ctypes alone would cut numbers and strings short without a word."""

from __future__ import annotations

import ctypes
import math
import numbers
import operator
import os
from datetime import timedelta
from typing import Union

from ._abi import NO_TIMEOUT

Duration = Union[float, timedelta]
Pointer = Union[int, ctypes.c_void_p, None]

# What a signed 64-bit count of nanoseconds holds, with room to add the time of day.
_NEVER_SECONDS = 100 * 365 * 86400


def seconds(name: str, duration: Duration) -> float:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, bool) or not isinstance(duration, numbers.Real):
        raise TypeError(f"{name} must be seconds or a timedelta, not {duration!r}")
    if not duration >= 0:
        raise ValueError(f"{name} must be 0 or more, not {duration!r}; math.inf means never")
    return math.inf if duration > _NEVER_SECONDS else float(duration)


def setting_ms(name: str, duration: Duration | None) -> int:
    """None is C's 0, the default."""
    if duration is None:
        return 0
    value = seconds(name, duration)
    if value == 0:
        raise ValueError(f"{name} must be more than 0; math.inf means never")
    return NO_TIMEOUT if value == math.inf else math.ceil(value * 1000)


def text(name: str, value: str | os.PathLike[str] | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{name} must be a string, not {value!r}")
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{name} must not contain a NUL character")
    return encoded


def integer(name: str, value: int, bits: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} must be from 0 to {(1 << bits) - 1}, not {number}")
    return number


def pointer(name: str, value: Pointer) -> int:
    if isinstance(value, ctypes.c_void_p):
        value = value.value
    return 0 if value is None else integer(name, value, 64)
