"""Switches the PyTorch adapter on once the program has imported torch. Until then, it imports nothing."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


class _Finder:
    def __init__(self) -> None:
        self._finding_torch = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name == "collwatch":
            from importlib.machinery import PathFinder

            # The copy beside this folder matches the library, and is there for a Python that has none installed.
            return PathFinder.find_spec(name, [_PACKAGE_PARENT])
        if name == "torch" and name not in sys.modules and not self._finding_torch:
            return self._find_torch()
        return None

    def _find_torch(self) -> "ModuleSpec | None":
        from importlib.util import find_spec

        self._finding_torch = True
        try:
            spec = find_spec("torch")
        finally:
            self._finding_torch = False
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for torch's loader until torch runs."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__dict__.get("_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        if module.__spec__:
            module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _enable_adapter()


def _enable_adapter() -> None:
    try:
        from collwatch.pytorch import enable

        enable()
    except Exception as error:
        if sys.stderr:
            sys.stderr.write(f"collwatch: note: the PyTorch adapter is off: {error!r}\n")


sys.meta_path.insert(0, _Finder())
if "torch" in sys.modules:
    _enable_adapter()
