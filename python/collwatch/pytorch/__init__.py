"""The PyTorch adapter. `collwatch run` switches it on; without that command, call `enable`."""

import functools

from .._settings import is_disabled

__all__ = ["enable"]


@functools.cache
def enable() -> None:
    """Watches this process's collectives, graphs and process groups. Call it before the first process group.

    The watchdog starts with the first process group or capture, so the process may still fork workers.
    It takes its settings from COLLWATCH_ variables, or from an earlier `collwatch.init`.
    """
    if is_disabled():
        return
    import torch

    from .._internal import internal
    from . import _graphs, _guard, _plugin

    _graphs.install()
    if torch.distributed.is_available():
        from . import _longer_waits, _operations, _process_groups

        _plugin.attach()
        _process_groups.install()
        _longer_waits.install()
        _operations.install()
        if not _process_groups.follow_existing():
            return
    # Until it hears this, the library takes PyTorch's timeouts for unknown.
    with _guard.or_note("this process is not watched"):
        internal("AdapterOn")()
