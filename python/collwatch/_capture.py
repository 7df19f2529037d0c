"""The hooks around a stream capture."""

from __future__ import annotations

from . import _abi, _convert
from ._drain import call_with_hooks, wait_for_all_pending_works
from ._errors import DrainTimeoutError, Error, StalledError, Status
from ._library import library, raise_for, raise_for_close


class Capture:
    """Drains, and opens a capture. Create it before cudaStreamBeginCapture.

    If the drain gives up, `pending` says why, and capturing is still safe for collwatch.
    Leaving the `with` block without calling `end` counts as a failed capture.
    """

    def __init__(self, name: str | None = None, timeout: _convert.Duration | None = None) -> None:
        encoded_name = _convert.text("name", name)
        self._handle = _abi.Handle()
        self.pending: Error | None = None
        try:
            wait_for_all_pending_works(timeout)
        except (DrainTimeoutError, StalledError) as error:
            self.pending = error
        try:
            # This drain only looks, and all that it can newly find came after the one above.
            status = call_with_hooks(library().collwatchCaptureBegin, encoded_name, 0, self._handle)
            if status not in (Status.TIMEOUT, Status.STALLED):
                raise_for(status)
        except BaseException:
            self.end(None)
            raise

    def end(self, graph: _convert.Pointer) -> None:
        """Marks `graph`, so that its replays are watched. Call it before instantiating; None means failed."""
        address = _convert.pointer("graph", graph)
        handle, self._handle.value = self._handle.value, 0
        if handle:
            raise_for_close(library().collwatchCaptureEnd(handle, address))

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, *_: object) -> None:
        self.end(None)
