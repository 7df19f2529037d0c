"""Who meets whom: in making the world and its groups, and in the first call, which makes a communicator."""

from __future__ import annotations

import math
import os
import weakref
from datetime import timedelta
from typing import Any

from torch.distributed import distributed_c10d as c10d

from .._host_group import HostGroup
from .._internal import is_preloaded
from .._process import host_call
from .._settings import setting
from .._work import Work
from . import _identity
from ._backends import cuda_backend, uses_nccl
from ._owners import making_for, owners

# Beyond that many, a group's pairs would crowd its record, and only NCCL's own call is watched.
_MOST_PAIRS = 16
# Only a server's author asks for more, and then its waits for a request are idleness.
_SERVER_TIMEOUT = timedelta(days=1)
# PyTorch has no word for a wait without limit, so programs give it years.
_NO_LIMIT = timedelta(days=365)


def _name(description: str | None, number: object) -> str:
    """A device mesh describes a group as "mesh_" and its dimension."""
    if not description or description == "undefined":
        return f"pg {str(number)[:8]}"
    return description.removeprefix("mesh_")[:200]


def name_to_be(call: str, arguments: dict[str, Any]) -> str:
    if call == "init_process_group":
        return "default_pg"
    return world.chosen_name or _name(arguments.get("group_desc"), c10d._world.group_count)


def _has_nobody_to_meet(group: Any) -> bool:
    """A group that is bound to a device has made its communicator. The preload sees the rest of a first call."""
    if not is_preloaded() or not uses_nccl(group):
        return False
    is_lazy = getattr(getattr(cuda_backend(group), "options", None), "lazy_init", False)
    return bool(group.size() == 1 or (getattr(group, "bound_device_id", None) is not None and not is_lazy))


class Peers:
    """What is watched of one of PyTorch's process groups."""

    def __init__(self, group: Any, scope: str) -> None:
        config = c10d._world.pg_backend_config[group]
        self.backends: dict[str, str] = dict(pair.partition(":")[::2] for pair in config.split(","))
        self.has_gloo = "gloo" in self.backends.values()
        self.in_batch = False
        # By peer, or under None for the whole group.
        self.joined: dict[int | None, HostGroup | None] = {}
        if _has_nobody_to_meet(group):
            self.joined[None] = None
        self._timeout = world.timeouts.get(group)
        self._gloo: HostGroup | None = None
        self._members = c10d.get_process_group_ranks(group)
        # After a shrink, PyTorch lists the members by their first ranks.
        self._rank = self._members[group.rank()]
        self._scope = f"{scope}/{group.group_name}"
        self.owner = owners.of(group, _name(getattr(group, "group_desc", None), group.group_name))
        self.name = self.owner.name

    @property
    def is_settled(self) -> bool:
        """Whether its collectives have nothing more to tell."""
        return not self.has_gloo and (None in self.joined or not any("nccl" in name for name in self.backends.values()))

    def gloo(self) -> HostGroup:
        if self._gloo is None:
            timeout = self._timeout
            serves = timeout is not None and timeout > _SERVER_TIMEOUT and not setting("COLLWATCH_TIMEOUT")
            name = f"{self.name} (gloo)"
            limit = math.inf if timeout is not None and timeout > _NO_LIMIT else timeout if serves else None
            with making_for(self.owner):
                self._gloo = HostGroup(self._scope, name, self._members, self._rank, limit)
        return self._gloo

    def join(self, peer: int | None, call: str) -> Work | None:
        """NCCL's communicator for the group, or for a pair in it, is made in the first call."""
        self.joined[peer], rank = None, self._rank
        members = self._members if peer is None else sorted({rank, *self._members[peer : peer + 1]})
        if len(members) < 2 or (peer is not None and len(self.joined) > _MOST_PAIRS):
            return None
        scope = self._scope if peer is None else f"{self._scope}/pair"
        joined = self.joined[peer] = HostGroup(scope, self.name, members, rank)
        return joined.join(f"the first {call}")

    def leave(self) -> None:
        for group in (self._gloo, *self.joined.values()):
            if group:
                group.unregister()


class _World:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # By the id of a group that PyTorch lists. A reference would keep a destroyed group's threads alive.
        self.peers: dict[int, Peers] = {}
        # Those among them whose collectives need no look.
        self.settled: set[int] = set()
        self.timeouts: weakref.WeakKeyDictionary[Any, timedelta | None] = weakref.WeakKeyDictionary()
        # An engine's name for the groups that it is making.
        self.chosen_name = ""
        self._scope = ""
        self._group: HostGroup | None = None

    def begin(self, call: str, arguments: dict[str, Any]) -> Work:
        """Brackets a call that makes a process group."""
        if call == "init_process_group" and not c10d.is_initialized():
            self.tidy()
            self._scope = _identity.world_name(arguments)
            if place := _identity.place_in_world(arguments):
                self._group = HostGroup(self._scope, "torch.distributed", range(place[1]), place[0])
                return self._group.join(call)
        if call == "shrink_group":
            self._leave()  # some ranks will make no more calls
        # With local synchronization, only the members call.
        if call == "new_group" and self._group and not arguments.get("use_local_synchronization"):
            ranks = arguments.get("ranks")
            return self._group.meet(call, range(c10d.get_world_size()) if ranks is None else sorted(map(int, ranks)))
        return host_call(call)

    def add(self, group: Any) -> Peers | None:
        """None for a group that was made outside torch.distributed's own functions."""
        if group not in c10d._world.pg_backend_config:
            return None
        return self.peers.setdefault(id(group), Peers(group, self._scope))

    def tidy(self) -> None:
        """Leaves the groups that PyTorch no longer has."""
        for gone in self.peers.keys() - map(id, c10d._world.pg_backend_config):
            self.settled.discard(gone)
            self.peers.pop(gone).leave()
        if not c10d.is_initialized():
            self._leave()

    def _leave(self) -> None:
        group, self._group = self._group, None
        if group:
            group.unregister()


world = _World()
os.register_at_fork(after_in_child=world.reset)
