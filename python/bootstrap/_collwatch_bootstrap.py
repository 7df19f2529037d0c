"""Hooks each framework once the program has imported it. Until then, it imports nothing."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

# As in collwatch._engines._table.
_ENGINE_MODULES = (
    "vllm",
    "vllm.v1.engine.core",
    "vllm.v1.worker.worker_base",
    "vllm.distributed.parallel_state",
    "vllm.distributed.device_communicators.pynccl",
    "vllm.entrypoints.cli.serve",
    "vllm.entrypoints.launcher",
    "vllm.entrypoints.launchers",
    "sglang",
    "sglang.srt.managers.scheduler",
    "sglang.srt.distributed.parallel_state",
    "sglang.srt.distributed.device_communicators.pynccl",
    "sglang.srt.entrypoints.http_server",
)

# For each module that is hooked: what the hook is called in a note, its module and function, and that one's arguments.
_HOOKS: "dict[str, tuple[str, ...]]" = {
    "torch": ("the PyTorch adapter", "collwatch.pytorch", "enable"),
    "jax._src.distributed": ("the hook for JAX", "collwatch._launchers", "hook_jax"),
    "ray": ("the hook for Ray", "collwatch._launchers", "hook_ray"),
    **{name: (f"the hook for {name}", "collwatch._engines", "hook", name) for name in _ENGINE_MODULES},
}


class _Finder:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name == "collwatch":
            from importlib.machinery import PathFinder

            # The copy beside this folder matches the library, and is there for a Python that has none installed.
            return PathFinder.find_spec(name, [_PACKAGE_PARENT])
        if name in _HOOKS and name not in sys.modules and name not in self._finding:
            return self._find_hooked(name)
        return None

    def _find_hooked(self, name: str) -> "ModuleSpec | None":
        from importlib.util import find_spec

        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__dict__.get("_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        if module.__spec__:
            module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _hook(module.__name__)


def _hook(name: str) -> None:
    title, module, function, *arguments = _HOOKS[name]
    try:
        getattr(__import__(module, fromlist=[function]), function)(*arguments)
    except Exception as error:
        if sys.stderr:
            sys.stderr.write(f"collwatch: note: {title} is off: {error!r}\n")


sys.meta_path.insert(0, _Finder())
for _name in _HOOKS:
    if _name in sys.modules:
        _hook(_name)
