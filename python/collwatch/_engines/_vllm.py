"""A process's place in a vLLM server: a worker, or the core that hands the workers their steps."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from ..pytorch._guard import or_note
from ._rows import Row, apply
from ._steps import Function, server

NAME = "vLLM"
_UNSEEN = "vLLM's steps are not watched"
_DEFAULT_TIMEOUT = 300

_first_ids: list[str] = []


def joining_worker(init_device: Function, rows: Sequence[Row]) -> Function:
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with or_note(_UNSEEN):
            parallel = self.vllm_config.parallel_config
            if not server.has_joined and not _is_a_guest(parallel):
                apply(NAME, type(self.worker), rows)
                first = parallel.data_parallel_index * parallel.world_size
                size = parallel.world_size * parallel.data_parallel_size
                _join(
                    self.vllm_config, {"RANK": first + self.worker.rank, "WORLD_SIZE": size if first < size else None}
                )
        return init_device(self, *args, **kwargs)

    return wrapper


def starting_core(init: Function) -> Function:
    """The core's config gets a new id once the workers have been started with the first."""

    def wrapper(self: Any, vllm_config: Any, *args: Any, **kwargs: Any) -> Any:
        _first_ids[:] = [getattr(vllm_config, "instance_id", "")]
        return init(self, vllm_config, *args, **kwargs)

    return wrapper


def joining_core(step: Function) -> Function:
    """By its first step the core has started its workers, which it could not fork with a watchdog of its own."""

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not server.has_joined:
            server.has_joined = True
            with or_note(_UNSEEN):
                parallel = self.vllm_config.parallel_config
                if not _is_a_guest(parallel) and not _outlives_faults(parallel):
                    _join(self.vllm_config, {}, schedules=True)
        return step(self, *args, **kwargs)

    return wrapper


def _is_a_guest(parallel: Any) -> bool:
    """In a trainer's rank, the time between the engine's steps is no idleness."""
    distributed = sys.modules.get("torch.distributed")
    return parallel.distributed_executor_backend == "external_launcher" or bool(
        distributed and distributed.is_initialized()
    )


def _outlives_faults(parallel: Any) -> bool:
    return bool(getattr(parallel, "enable_fault_tolerance", False))


def _join(config: Any, variables: dict[str, object], schedules: bool = False) -> None:
    parallel, launch = config.parallel_config, _first_ids[0] if schedules else config.instance_id
    server.join(
        {"JOB": f"vllm-{_meeting_place(parallel) or launch}", **variables},
        _own_timeout(parallel),
        engine=NAME,
        id=str(launch),
        replica=parallel.data_parallel_index,
        schedules=schedules,
    )


def _meeting_place(parallel: Any) -> str:
    """Each host's command has an id of its own, so ranks that may span hosts go by the address that they share."""
    if parallel.nnodes > 1:
        return f"{parallel.master_addr}:{parallel.master_port}"
    if parallel.data_parallel_size > parallel.data_parallel_size_local:
        return f"{parallel.data_parallel_master_ip}:{parallel.data_parallel_rpc_port}"
    return ""


def _own_timeout(parallel: Any) -> float:
    """Only the usual executor of several workers is sure to apply it. A user who has raised it means it for any."""
    seconds = float(sys.modules["vllm.envs"].VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS)
    applies = parallel.distributed_executor_backend == "mp" and not _outlives_faults(parallel)
    return seconds if applies or seconds > _DEFAULT_TIMEOUT else 0
