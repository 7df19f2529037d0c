"""The functions of each engine that are wrapped. The bootstrap lists the same modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from . import _names, _sglang, _vllm
from ._rows import Marks, Row, describe
from ._steps import server

STEP, LOAD = Marks.STEP, Marks.LOAD


class Engine(NamedTuple):
    name: str
    modules: dict[str, Sequence[Row]]
    # A command that imports one of these is a server, and not a script that uses the engine.
    frontends: Sequence[str]


# These are wrapped in the class of vLLM's worker, which the user may choose.
_VLLM_WORKER = [
    Row("load_model", LOAD),
    Row("determine_available_memory", LOAD),
    Row("initialize_from_config", LOAD),
    Row("compile_or_warm_up_model", LOAD),
    Row("execute_model", STEP),
    Row("sample_tokens", STEP),
    Row("execute_dummy_batch", STEP),
]
_GROUPS = [Row("GroupCoordinator.__init__", wrap=_names.making_group), Row("_get_unique_name", wrap=_names.choosing)]
_COMMUNICATORS = [Row("PyNcclCommunicator.__init__", wrap=_names.making_communicator)]

ENGINES = {
    "vllm": Engine(
        _vllm.NAME,
        {
            "vllm.v1.engine.core": [
                Row("EngineCoreProc.__init__", wrap=_vllm.starting_core),
                Row("EngineCoreProc._process_engine_step", STEP, _vllm.joining_core),
                Row("EngineCoreProc.execute_dummy_batch", STEP, _vllm.joining_core),
            ],
            "vllm.v1.worker.worker_base": [
                Row("WorkerWrapperBase.init_device", LOAD, lambda init: _vllm.joining_worker(init, _VLLM_WORKER))
            ],
            "vllm.distributed.parallel_state": _GROUPS,
            "vllm.distributed.device_communicators.pynccl": _COMMUNICATORS,
        },
        frontends=["vllm.entrypoints.cli.serve", "vllm.entrypoints.launcher", "vllm.entrypoints.launchers"],
    ),
    "sglang": Engine(
        _sglang.NAME,
        {
            "sglang.srt.managers.scheduler": [
                Row("run_scheduler_process", wrap=_sglang.starting),
                Row("Scheduler.__init__", LOAD),
                Row("Scheduler.run_batch", STEP),
                Row("Scheduler.process_batch_result", STEP),
                Row("Scheduler.launch_batch_sample_if_needed", STEP, optional=True),
                Row("Scheduler.feed_watchdog", wrap=server.beating, optional=True),
            ],
            "sglang.srt.distributed.parallel_state": [
                Row("init_distributed_environment", wrap=_sglang.joining),
                *_GROUPS,
            ],
            "sglang.srt.distributed.device_communicators.pynccl": _COMMUNICATORS,
        },
        frontends=["sglang.srt.entrypoints.http_server"],
    ),
}

_ROWS = [*_VLLM_WORKER, *(row for engine in ENGINES.values() for rows in engine.modules.values() for row in rows)]
server.functions = [describe(row) for row in _ROWS if row.marks]
