"""Hooks for the launchers that are Python libraries, and so say nothing in the environment."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from ._settings import CARRIER, carried, is_disabled, setting

_BOOTSTRAP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "bootstrap")
_LOADING_VARIABLES = (CARRIER, "NCCL_PROFILER_PLUGIN", "LD_PRELOAD", "ASAN_OPTIONS")


def hook_jax() -> None:
    """Leaves the process's place where the library will look, and joins the job: a peer may soon wait for it."""
    if is_disabled():
        return
    state = sys.modules["jax._src.distributed"].State
    initialize = state.initialize

    @functools.wraps(initialize)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = initialize(self, *args, **kwargs)
        for name in ("coordinator_address", "process_id", "num_processes"):
            os.putenv(f"COLLWATCH_JAX_{name.upper()}", str(getattr(self, name, "")))
        try:
            _join_jax_job(self.process_id, self.num_processes)
        except Exception as error:
            sys.stderr.write(f"collwatch: note: this process is not watched before it uses NCCL: {error!r}\n")
        return result

    state.initialize = wrapper


def _join_jax_job(process: int, processes: int) -> None:
    from ._host_group import HostGroup
    from ._process import start_unasked

    if processes > 1:
        start_unasked()
        HostGroup("", "jax.distributed", range(processes), process)


def hook_ray() -> None:
    """Ray's workers inherit its daemons' environment, so the driver's settings go in the job's."""
    worker: Any = sys.modules["ray._private.worker"]
    connect = worker.connect

    @functools.wraps(connect)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if kwargs.get("mode") == worker.SCRIPT_MODE:
                config = kwargs["job_config"]
                own = dict(config.runtime_env.get("env_vars") or {})
                config.set_runtime_env({**config.runtime_env, "env_vars": _for_ray_workers(own)})
        except Exception as error:
            sys.stderr.write(f"collwatch: note: Ray's workers do not get the settings: {error!r}\n")
        return connect(*args, **kwargs)

    worker.connect = wrapper


def _for_ray_workers(own: dict[str, str]) -> dict[str, str]:
    """Ray's dashboard shows these, so they hold no secret."""
    ours = {name: setting(name) for name in carried() if setting(name)}
    store = ours.pop("COLLWATCH_STORE", "")
    # A URL that has lost its password must not replace the one that a worker may have.
    if os.path.isabs(store) or (
        store == carried().get("COLLWATCH_STORE") and ours.get("COLLWATCH_RUN_WITHHELD") == "0"
    ):
        ours["COLLWATCH_STORE"] = store
    ours["COLLWATCH_RAY_DRIVER"] = setting("COLLWATCH_RUN_ID")
    ours.update({name: os.environ[name] for name in _LOADING_VARIABLES if name in os.environ})
    # Ray expands the variable on the worker's side.
    return {**ours, **own, "PYTHONPATH": f"{_BOOTSTRAP}:{own.get('PYTHONPATH', '${PYTHONPATH}')}"}
