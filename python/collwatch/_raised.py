"""Describes an exception that the program has yet to print, or will not."""

from __future__ import annotations

import traceback


def type_and_line(error: BaseException) -> str:
    """The line is the innermost of the program's own, or else the innermost. The message may quote users' data."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [place for place in places if "-packages/" not in place[0] and "/collwatch/_" not in place[0]]
    file, line = (own or places)[-1]
    return f"{type(error).__name__[:60]} at {file[-140:]}:{line}"
