"""Calls about the whole process: its watchdog, timeout and phases."""

from __future__ import annotations

import os

from . import _abi, _convert
from ._exit import report_finishing
from ._internal import internal
from ._library import library, raise_for, raise_for_close
from ._stats import Stats, read_stats
from ._work import Work, begin_host_call


class Watchdog:
    """One counted use of the process's watchdog, from `init`."""

    def __init__(self, config: _abi.Config) -> None:
        raise_for(library().collwatchInit(config))
        self._open = True
        report_finishing()

    def shutdown(self) -> None:
        """Undoes the `init`. The last one stops the watchdog and makes every group stale. Optional before exit."""
        if self._open:
            self._open = False
            raise_for_close(library().collwatchShutdown())

    def __enter__(self) -> Watchdog:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()


def init(
    *,
    warn: _convert.Duration | None = None,
    timeout: _convert.Duration | None = None,
    action: str | None = None,
    exact: bool = False,
    store: str | os.PathLike[str] | None = None,
    job: str | None = None,
) -> Watchdog:
    """Starts the watchdog. Calls are counted, the first one's settings hold, and COLLWATCH_ variables win."""
    return Watchdog(
        _abi.Config(
            warnMs=_convert.setting_ms("warn", warn),
            timeoutMs=_convert.setting_ms("timeout", timeout),
            action=_action_number(action),
            exact=bool(exact),
            store=_convert.text("store", store),
            job=_convert.text("job", job),
        )
    )


def start_unasked() -> None:
    """Starts the watchdog for a framework's hook, with defaults that yield to the program's own `init`."""
    raise_for(internal("Start")())
    report_finishing()


def _action_number(action: str | None) -> int:
    if action is None:
        return 0
    number = _abi.ACTIONS.get(str(action).strip().lower())
    if number is None:
        raise ValueError(f"action must be one of {', '.join(_abi.ACTIONS)}, not {action!r}")
    return number


def set_timeout(timeout: _convert.Duration) -> None:
    """Changes the process's timeout, unless COLLWATCH_TIMEOUT is set."""
    raise_for(library().collwatchGroupSetTimeout(0, _convert.setting_ms("timeout", timeout)))


def check() -> None:
    """Raises GroupFailedError or StalledError if any group has failed or is overdue."""
    raise_for(library().collwatchGroupCheck(0))


def host_call(name: str) -> Work:
    """Opens a bracket around a blocking call that belongs to no group, such as ncclCommInitRank."""
    return begin_host_call(0, name)


def stats() -> Stats:
    """Counts for the process. Drain first for exact eager counts."""
    return read_stats(0)


class Phase:
    """Declares this process busy with `name` for up to `budget`. Its deadlines and its peers' wait that long.

    With no budget, they wait until it ends. It needs no `init`.
    """

    def __init__(self, name: str, budget: _convert.Duration | None = None) -> None:
        handle = _abi.Handle()
        budget_ms = _abi.NO_TIMEOUT if budget is None else _convert.setting_ms("budget", budget)
        raise_for(library().collwatchPhaseBegin(_convert.text("name", name), budget_ms, handle))
        self._handle = handle.value

    def end(self) -> None:
        handle, self._handle = self._handle, 0
        if handle:
            raise_for_close(library().collwatchPhaseEnd(handle))

    def __enter__(self) -> Phase:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
