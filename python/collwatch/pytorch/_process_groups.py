"""Puts deadlines on creating and destroying process groups."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from .._process import host_call, stats
from .._raised import type_and_line
from . import _calls, _identity, _operations, _plugin, _store, _timeouts
from ._abort import abort
from ._backends import cuda_backend, nccl_groups, uses_nccl
from ._guard import bracket, or_note
from ._owners import owners
from ._patch import Function, wrap_everywhere
from ._rendezvous import name_to_be, world
from ._start import start


def install() -> None:
    for name in ("init_process_group", "new_group", "split_group", "shrink_group"):
        wrap_everywhere(c10d, name, _creating)
    for name in ("destroy_process_group", "_abort_process_group"):
        wrap_everywhere(c10d, name, _destroying)
    wrap_everywhere(c10d, "_new_process_group_helper", _creating_directly)
    if nccl_groups() and start.watching():
        _adopt_nccl()


def follow_existing() -> bool:
    """Follows the groups that were made before the adapter came. False if their timeouts cannot be read."""
    try:
        timeouts = [cuda_backend(group).options._timeout for group in nccl_groups()]
    except (AttributeError, RuntimeError):
        return False
    for timeout in timeouts:
        _timeouts.allow(timeout if timeout > _timeouts.PYTORCH_DEFAULT else None)
    return True


def _creating(create: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        arguments, variables, timeout, name = {}, {}, None, ""
        # Arguments that make no sense are PyTorch's to refuse.
        with contextlib.suppress(Exception):
            arguments = _by_name(create, args, kwargs)
            timeout = _pytorch_timeout(arguments)
            variables = _identity.variables(arguments)
            name = name_to_be(create.__name__, arguments)
        if not start.watching(variables):
            return create(*args, **kwargs)
        with _tidying(), _timeouts.allowing(timeout), owners.creating(name, timeout):
            with bracket(lambda: world.begin(create.__name__, arguments)):
                group = create(*args, **kwargs)
            _follow(group, timeout)
        if create.__name__ == "init_process_group":
            _store.offer()
        return group

    return wrapper


def _destroying(destroy: Function) -> Function:
    def wrapper(group: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not c10d.is_initialized() or not start.watching():
            return destroy(group, *args, **kwargs)
        error = sys.exc_info()[1]
        with _tidying(), bracket(lambda: host_call(destroy.__name__ + _held_up(error))):
            abort.finish()
            result = destroy(group, *args, **kwargs)
            if not c10d.is_initialized():
                abort.disarm()
        return result

    return wrapper


def _held_up(error: BaseException | None) -> str:
    """In a `finally`, Python shows the exception only after the call, which may never return."""
    if not isinstance(error, Exception) or error.__traceback__ is None:
        return ""
    return f", holding up {type_and_line(error)}"


def _creating_directly(helper: Function) -> Function:
    """Libraries call PyTorch's helper for groups of their own. It also sees a default that the program has changed."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        timeout, name = None, ""
        _operations.step_in()
        with contextlib.suppress(Exception):
            arguments = _by_name(helper, args, kwargs)
            timeout = arguments["timeout"] if arguments["timeout"] > _timeouts.PYTORCH_DEFAULT else None
            name = name_to_be(helper.__name__, arguments)
        if not timeout or not start.watching():
            return helper(*args, **kwargs)
        with _timeouts.allowing(timeout), owners.creating(name, timeout):
            group, *rest = helper(*args, **kwargs)
            _follow(group, timeout)
        return (group, *rest)

    return wrapper


@contextlib.contextmanager
def _tidying() -> Iterator[None]:
    try:
        yield
    finally:
        with or_note("a process group that is gone stays listed"):
            world.tidy()
            owners.refresh()
            _operations.step_in()


def _follow(group: Any, timeout: timedelta | None) -> None:
    group = c10d.GroupMember.WORLD if group is None else group
    with or_note("cannot tell which process groups use NCCL"):
        if isinstance(group, c10d.ProcessGroup):
            world.timeouts[group] = timeout
            owners.adopt(group)
        if uses_nccl(group):
            _timeouts.allow(timeout)
            _adopt_nccl()


def _adopt_nccl() -> None:
    with or_note("cannot tell whether NCCL loads the plugin"):
        _plugin.note_if_blind()
    with or_note("cannot tell which lines make the calls"):
        _calls.offer()
    with or_note("abort cannot release PyTorch's groups, and will exit instead"):
        if stats().action == "abort":
            abort.arm()


def _by_name(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(inspect.signature(function).bind(*args, **kwargs).arguments)


def _pytorch_timeout(arguments: dict[str, Any]) -> timedelta | None:
    """None for NCCL's default, which collwatch's default is meant to precede."""
    timeout = arguments.get("timeout")
    if isinstance(timeout, timedelta):
        return timeout
    backend = arguments.get("backend")
    if backend is None and c10d.is_initialized():
        backend = c10d.get_backend(arguments.get("parent_pg"))
    if backend is None and arguments.get("device_id") is not None:
        return None
    default: timedelta = torch.distributed.constants.default_pg_timeout
    return None if str(backend).lower().startswith("nccl") else default
