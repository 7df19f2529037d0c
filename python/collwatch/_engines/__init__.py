"""Hooks for inference engines, which `collwatch run` puts in place as each of their modules is imported."""

from __future__ import annotations

import os
import sys

from .._settings import is_disabled
from ._rows import apply, is_first_to_mark, lacks
from ._table import ENGINES

# As handoff.ServerFile.
_SERVER_FILE = "server"


def hook(module: str) -> None:
    package = module.partition(".")[0]
    if is_disabled():
        return
    engine = ENGINES[package]
    if module == package:
        for name in engine.modules:
            if not _exists(name):
                lacks(engine.name, name)
    elif module in engine.frontends:
        is_first_to_mark(_SERVER_FILE)
    else:
        apply(engine.name, sys.modules[module], engine.modules[module])


def _exists(module: str) -> bool:
    """Goes by the files, since a search for a module would import its parents."""
    package, *path = module.split(".")
    places = [os.path.join(folder, *path) for folder in sys.modules[package].__path__]
    return any(os.path.exists(place + ending) for place in places for ending in ("", ".py", ".pyc"))
