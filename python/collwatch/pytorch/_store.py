"""The TCPStore through which the ranks have met, where collwatch's ranks can meet too."""

from __future__ import annotations

from torch import distributed
from torch.distributed import distributed_c10d as c10d

from .._internal import internal
from ._guard import or_note


def offer() -> None:
    """Follows init_process_group, so the server is up, is this job's, and has had the rush of its start."""
    with or_note("cannot find the job's TCPStore"):
        store = c10d._get_default_store()
        while isinstance(store, distributed.PrefixStore):
            store = store.underlying_store
        if isinstance(store, distributed.TCPStore):
            host = f"[{store.host}]" if ":" in store.host else store.host
            internal("OfferStore")(f"{host}:{store.port}".encode())
