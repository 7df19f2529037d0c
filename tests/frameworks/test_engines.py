"""vLLM and SGLang themselves, on one GPU. engines/build_kit.py makes the folder that TEST_ENGINE_KIT names."""

import contextlib
import fcntl
import os
import random
import re
import signal
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from engines.real import START_LIMIT, Engine, environment, write_model
from engines.served import PROGRAMS, SLEEPS, Served, assert_names
from support.inspection import Inspector, first_named
from support.pairs import ratio
from support.process import eventually

pytestmark = [
    pytest.mark.gpu_only,
    pytest.mark.skipif("TEST_ENGINE_KIT" not in os.environ, reason="needs a kit from engines/build_kit.py"),
]

# The engines' own limit on a step, in place of 300 s.
LIMIT = 16
SHORT = {"VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": LIMIT}
# Forked workers and no compiler make for a quick start.
FORKS = {"VLLM_WORKER_MULTIPROC_METHOD": "fork"}
AT_PREFILL = SHORT | FORKS | {"TEST_STEP": 1}
QUICK = "--max-num-seqs 2 -cc.mode=0 -cc.cudagraph_mode=FULL_DECODE_ONLY"
TWO = "--distributed-executor-backend mp --device-ids 0,0"
OWN = f"{TWO} --tensor-parallel-size 2"
NCCL = f"{OWN} --disable-custom-all-reduce"
SGLANG = f"--tp-size 2 --watchdog-timeout {LIMIT}"


@pytest.fixture
def engine(build, launch):
    return partial(Engine, build, launch)


@contextlib.contextmanager
def holding(name, mode):
    """A kernel that spins slows the whole GPU. So faults wait for all starts, and measurements for all faults."""
    with Path(tempfile.gettempdir(), f"engine-tests-{os.getuid()}-{name}").open("w") as lock:
        fcntl.flock(lock, mode)
        yield


starting, running = (partial(holding, name, fcntl.LOCK_SH) for name in ("starting", "running"))
all_started, alone = (partial(holding, name, fcntl.LOCK_EX) for name in ("starting", "running"))


class Case(NamedTuple):
    engine: str
    options: str
    fault: str
    # None is vLLM's core.
    culprit: int | None
    flags: str = ""
    env: dict = SHORT | FORKS
    # The prompts' lengths before and after the fault is planted.
    prompts: tuple[int, int] = (6, 6)


FAULTS = {
    "nccl_sleep": Case("vllm", f"{QUICK} {NCCL}", "sleep", 1, "--timeout=60"),
    "nccl_spin": Case("vllm", f"{QUICK} {NCCL}", "spin", 1),
    "own_spin": Case("vllm", f"{QUICK} {OWN}", "spin", 1),
    "own_eager": Case("vllm", f"--enforce-eager {OWN}", "sleep", 1),
    # Compiled as usual, with prompts that are too long for any graph.
    "own_prefill": Case("vllm", f"--max-num-seqs 2 {OWN}", "sleep", 1, env=AT_PREFILL, prompts=(120, 120)),
    # A new length needs a kernel that is not loaded yet, so the peer's launch blocks behind its all-reduce.
    "own_new_shape": Case("vllm", f"--max-num-seqs 2 {OWN}", "sleep", 1, env=AT_PREFILL, prompts=(120, 240)),
    "own_raise": Case("vllm", f"{QUICK} {OWN}", "raise", 1),
    "own_assert": Case("vllm", f"{QUICK} {OWN}", "assert", 1),
    "own_stop": Case("vllm", f"{QUICK} {OWN}", "stop", 1),
    "own_kill": Case("vllm", f"{QUICK} {OWN}", "kill", 1, env={}),
    "pipeline": Case("vllm", f"{QUICK} {TWO} --pipeline-parallel-size 2", "sleep", 0, "--serving"),
    "one_gpu": Case("vllm", QUICK, "sleep", 0, f"--timeout={LIMIT}"),
    "replicas": Case(
        "vllm", f"{QUICK} --data-parallel-size 2 --device-ids 0,0 --api-server-count 1", "spin", 1, f"--timeout={LIMIT}"
    ),
    "core_stopped": Case("vllm", f"{QUICK} {OWN}", "stop at work", None),
    "idle_stopped": Case("vllm", f"{QUICK} {OWN}", "stop when idle", 0),
    "sglang_nccl": Case("sglang", f"{SGLANG} --disable-custom-all-reduce", "sleep", 1),
    "sglang_own": Case("sglang", SGLANG, "sleep", 0),
    "sglang_stopped": Case("sglang", SGLANG, "stop when idle", 0, f"--timeout={LIMIT}"),
    "stock_timeouts": Case("vllm", f"{QUICK} {OWN}", "sleep", 1, env={}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_handed_off(engine, name):
    case = FAULTS[name]
    with running():
        with starting():
            planted = {"TEST_FAULT": case.fault, "TEST_CULPRIT": case.culprit}
            server = engine(case.engine, case.options, case.flags, **case.env, **planted).await_start()
            assert server.generate(8, prompt=case.prompts[0])
        with all_started():
            server.plant()
        if case.fault == "stop when idle":
            os.kill(server.pid_of(case.culprit), signal.SIGSTOP)
        # A rank that has dropped a step stays one ahead, and is missed only when the request ends.
        server.keep_asking(20 if case.fault == "raise" else 200, case.prompts[1])
        if case.fault == "stop at work":
            eventually(lambda: "(pid" in (out := server.collwatch("health").stdout) and "idle" not in out, "the steps")
            os.kill(server.pid_of(case.culprit), signal.SIGSTOP)
        verdict = server.handed_off(330 if name == "stock_timeouts" else 3 * LIMIT)
    assert_names(verdict, case.culprit, case.fault.split()[0])
    assert not re.search(r'group "(nccl-|pg )', server.process.stderr)


def test_a_load_that_does_not_end_is_named(engine):
    with running():
        fault = {"TEST_FAULT": "load", "TEST_CULPRIT": 1}
        server = engine("vllm", f"{QUICK} {OWN}", "--warn=8 --timeout=10 --progress-timeout=40", **FORKS, **fault)
        assert_names(server.handed_off(START_LIMIT), 1, "load")
    assert "COLLWATCH_PROGRESS_TIMEOUT" in server.process.lines("ended")[0]


@pytest.mark.parametrize("options", [OWN, NCCL], ids=["own", "nccl"])
def test_inspect_names_the_stuck_worker_of_a_bare_vllm(build, launch, engine, figure, options):
    inspector = Inspector(build, launch)
    with running():
        with starting():
            fault = {"TEST_FAULT": "sleep", "TEST_CULPRIT": 1}
            server = engine("vllm", f"{QUICK} {options}", None, **FORKS, **fault, **inspector.env).await_start()
            assert server.generate(8)
        idle = inspector.verdict(server.process.pid)
        with all_started():
            server.plant()
        server.keep_asking(200, 6)
        time.sleep(4)
        verdict = inspector.verdict(server.process.pid)
        figure("idle", idle["summary"])
        figure("inspect", verdict["summary"])
        figure("RAS alone", inspector.verdict_of_ras_alone()["summary"])
        assert server.process.running
        server.process.kill()
    assert idle["culprits"] + idle.get("suspects", []) == []
    rank, lines = first_named(verdict)
    assert rank == 1 and SLEEPS in lines


@pytest.mark.parametrize("name", ["vllm", "sglang"])
def test_two_ranks_give_the_bare_tokens_and_idle_in_silence(engine, name):
    options = f"{QUICK} {OWN} --enable-sleep-mode" if name == "vllm" else "--tp-size 2"
    with running():
        with starting():
            servers = [engine(name, options, flags, VLLM_SERVER_DEV_MODE=1, **FORKS) for flags in (None, "--warn=20")]
            bare, watched = (server.await_start().generate(32) for server in servers)
        assert bare == watched and len(set(bare[0])) > 1
        server = servers[1]
        # On a GPU that many servers start on, a load can be slow enough for a warning.
        assert server.process.lines("note") == []
        before = server.findings()
        if name == "vllm":
            assert server.request("/sleep?level=1", {}) is not None
        time.sleep(24)
        if name == "vllm":
            assert server.request("/wake_up", {}) is not None
        assert server.status()["verdict"]["kind"] == "healthy"
        assert server.generate(4) == [bare[0][:4]]
        for each in servers:
            each.process.signal(signal.SIGTERM)
        assert server.process.wait().code == servers[0].process.wait().code
        assert server.findings() == before


def test_a_script_that_uses_vllm_ends_in_silence(build, launch, tmp_path):
    command = [sys.executable, PROGRAMS / "vllm_offline.py", write_model(tmp_path)]
    with running(), starting():
        script = Served(build, launch, command, "", environment("vllm"))
        assert script.process.wait(START_LIMIT).code == 0
    assert len(script.process.value("tokens").split(",")) == 16
    assert (script.findings(), len(script.process.lines("watching"))) == ([], 1)


@pytest.mark.measures
def test_tokens_a_second(engine, figure):
    """The second bare server is the control. They take turns, so that each has the GPU to itself."""
    flags = {"bare": None, "control": None, "watched": ""}
    servers = {name: engine("vllm", "--max-num-seqs 32", flags[name], "1B", **FORKS) for name in flags}
    first = [server.await_start().generate(16) for server in servers.values()]
    assert first[0] and first[0] == first[2]
    rates = {(batch, name): [] for batch in (1, 32) for name in servers}
    with alone():
        for _ in range(30):
            for batch, name in random.sample(list(rates), len(rates)):
                began = time.perf_counter()
                assert servers[name].generate(48, batch)
                rates[batch, name].append(48 * batch / (time.perf_counter() - began))
    for (batch, name), own in rates.items():
        figure(f"batch {batch}, {name}", f"{statistics.median(own):.0f}, {ratio(own, rates[batch, 'bare'])}")
    assert servers["watched"].findings() == []
    assert "watching" in servers["watched"].process.stderr
