"""Python runs signal handlers only between C calls, so a long wait is made of short ones."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from . import _convert

_SLICE_SECONDS = 0.1


def slices_ms(timeout: _convert.Duration | None) -> Iterator[int]:
    """Yields the length of each slice, at least once, until the timeout has passed."""
    remaining = math.inf if timeout is None else _convert.seconds("timeout", timeout)
    deadline = time.monotonic() + remaining
    while True:
        yield math.ceil(min(remaining, _SLICE_SECONDS) * 1000)
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            return
