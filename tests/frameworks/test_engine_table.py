"""The engine table without a GPU, on small servers that have vLLM's and SGLang's processes and function names."""

import os
import shutil
import signal
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from engines.served import PROGRAMS, Served, assert_names
from support.dumps import make_dump
from support.process import eventually

pytestmark = pytest.mark.simulator_only

STAND_INS = Path(__file__).parent / "engines/stand_ins"
RIG = Path(__file__).parents[1] / "python/programs"
# vLLM gives up on a step after this long. It has no such limit with one worker.
SHORT = {"VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": 4}
OWN_KERNEL = {"TEST_OWN_KERNEL": 1}
BLOCKED_LAUNCH = OWN_KERNEL | {"TEST_LAUNCHES": 16, "SIM_QUEUE_DEPTH": 8}


@pytest.fixture
def serve(build, launch, tmp_path):
    def start(module, *arguments, flags="", stand_ins=STAND_INS, **env):
        path = os.pathsep.join(map(str, (stand_ins, PROGRAMS, RIG)))
        command = [sys.executable, "-c", f"import {module}; {module}.serve()", *arguments]
        return Served(build, launch, command, flags, {"PYTHONPATH": path, "RENDEZVOUS_DIR": tmp_path, **env})

    return start


@pytest.fixture
def vllm(serve):
    def start(ranks, replicas=1, **options):
        server = serve("vllm.entrypoints.launcher", ranks, replicas, **options)
        for replica in range(replicas * (options.get("TEST_FAULT") != "load")):
            server.process.wait_for(f"core_{replica}=")
        return server

    return start


@pytest.fixture
def sglang(serve, build):
    """PyTorch loads NVIDIA's libraries, so the simulator's are given by their paths."""
    simulated = {"TEST_CUDA": build.simulator / "libcuda.so.1", "TEST_NCCL": build.simulator / "libnccl.so.2"}
    bare = {
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH"),
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return partial(serve, "sglang.srt.entrypoints.http_server", 4, **simulated, **bare)


def finish(server, tmp_path):
    (tmp_path / "finish").touch()
    server.plant()
    assert server.process.wait().code == 0


@pytest.mark.parametrize(
    ("ranks", "fault", "env", "flags"),
    [
        pytest.param(2, "sleep", SHORT, "", id="the engine's timeout comes first"),
        pytest.param(2, "sleep", SHORT, "--action=report", id="the engine ends it"),
        pytest.param(2, "sleep", SHORT | OWN_KERNEL, "--timeout=60", id="its own all-reduce"),
        pytest.param(2, "sleep", SHORT | BLOCKED_LAUNCH, "--gpu-dump=off", id="a launch blocks behind it"),
        pytest.param(2, "raise", SHORT | OWN_KERNEL, "", id="a caught exception"),
        pytest.param(2, "stop", SHORT | OWN_KERNEL, "", id="a stopped worker"),
        pytest.param(2, "kill", OWN_KERNEL, "--warn=2", id="a dead worker"),
        pytest.param(1, "sleep", {}, "--timeout=3", id="one GPU"),
        pytest.param(1, "spin", {}, "--timeout=3", id="one GPU, in a kernel"),
    ],
)
def test_a_step_that_does_not_return_is_handed_off(vllm, ranks, fault, env, flags):
    server = vllm(ranks, flags=flags, TEST_FAULT=fault, TEST_CULPRIT=ranks - 1, **env)
    server.plant()
    assert_names(server.handed_off(), ranks - 1, fault)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_core_that_is_stopped_at_work_is_handed_off(vllm, ranks):
    server = vllm(ranks, flags="--timeout=4")
    server.plant()
    eventually(lambda: server.collwatch("health").stdout.count("working") == (1 if ranks == 1 else 3), "the steps")
    os.kill(int(server.process.value("core_0")), signal.SIGSTOP)
    server.await_unhealthy()
    assert_names(server.handed_off(), 0 if ranks == 1 else None, "stop")


def test_a_worker_that_was_stopped_while_idle_is_not_left_to_hold_the_server(vllm):
    """A forked worker keeps the pipe by which the server would learn that its core has ended."""
    server = vllm(2, **SHORT)
    eventually(lambda: server.collwatch("health").stdout.count("idle") == 3, "the last step to be over")
    os.kill(server.pid_of(0), signal.SIGSTOP)
    server.plant()
    assert_names(server.handed_off(), 0, "stop")


def test_the_dump_tells_an_engines_all_reduce_from_the_kernel_that_it_waits_for(vllm, tmp_path):
    dumps = ":".join(str(make_dump(tmp_path, kernel)) for kernel in ("cross_device_reduce_1stage", "endless_kernel"))
    server = vllm(
        2,
        TEST_FAULT="spin",
        TEST_CULPRIT=1,
        TEST_DUMPS=dumps,
        **SHORT,
        **OWN_KERNEL,
    )
    server.plant()
    verdict = server.handed_off()
    assert_names(verdict, 1, "spin")
    assert len(verdict["kernels"]) == 2


def test_an_idle_server_needs_no_flag_and_may_be_stopped(vllm, tmp_path):
    server = vllm(2, flags="--timeout=2 --progress-timeout=2")
    time.sleep(3)
    status = server.status()
    assert (status["verdict"]["kind"], [p["state"] for p in status["processes"]]) == ("healthy", ["idle"] * 3)
    core = int(server.process.value("core_0"))
    os.kill(core, signal.SIGSTOP)
    server.await_unhealthy()
    time.sleep(2)
    os.kill(core, signal.SIGCONT)
    finish(server, tmp_path)
    assert server.findings() == []


def test_a_slow_load_warns_and_ends_nothing(vllm, tmp_path):
    server = vllm(2, flags="--warn=1 --timeout=2", TEST_LOAD_SECONDS=5, TEST_CULPRIT=1)
    finish(server, tmp_path)
    assert "absent: rank 1 " in server.process.lines("verdict")[0]
    assert "collwatch does not end it" in server.process.stderr


def test_a_server_that_is_terminated_during_a_slow_load_keeps_its_code(vllm, tmp_path):
    server = vllm(2, flags="--warn=1", TEST_FAULT="load", TEST_CULPRIT=1)
    server.process.wait_for("verdict: absent")
    time.sleep(0.5)
    os.kill(server.process.pid, signal.SIGTERM)
    assert server.process.wait().code == -signal.SIGTERM
    assert not (tmp_path / "verdict.json").exists()


def test_a_load_that_never_ends_needs_the_progress_timeout(vllm):
    server = vllm(1, flags="--warn=1 --progress-timeout=3", TEST_FAULT="load", TEST_CULPRIT=0)
    assert_names(server.handed_off(), 0, "load")


def test_replicas_are_one_job_with_ranks_of_their_own(vllm, scenario):
    server = vllm(2, replicas=2, TEST_FAULT="sleep", TEST_CULPRIT=3, **SHORT)
    expected = [["0", "core"], ["1", "core"], ["0", "0"], ["0", "1"], ["1", "2"], ["1", "3"]]
    eventually(lambda: len(server.status()["processes"]) == 6, "both replicas")
    rows = server.collwatch("status").stdout.partition("DETAIL\n")[2].splitlines()
    assert sorted(row.split()[:2] for row in rows) == sorted(expected)
    server.plant()
    verdict = server.handed_off()
    assert_names(verdict, 3, "sleep")
    assert "rank 3 is in data-parallel replica 1" in verdict["evidence"]
    assert scenario.blamed() == ("absent", [3])


def test_a_release_that_lacks_an_entry_runs_with_one_note_for_each(vllm, tmp_path):
    release = shutil.copytree(STAND_INS, tmp_path / "release")
    worker = release / "vllm/v1/worker/worker_base.py"
    worker.write_text(worker.read_text().replace("sample_tokens", "sample"))
    (release / "vllm/distributed/parallel_state.py").unlink()
    server = vllm(2, stand_ins=release)
    finish(server, tmp_path)
    assert [note.split(":")[0] for note in server.findings()] == [
        f"this release of vLLM has no {name}" for name in ("vllm.distributed.parallel_state", "sample_tokens")
    ]


@pytest.mark.slow
def test_sglang_idles_in_gloo_and_its_groups_have_its_names(sglang):
    server = sglang(TEST_FAULT="sleep", TEST_CULPRIT=1)
    server.process.wait_for("scheduler_1=")
    before = len(server.findings())
    time.sleep(5)
    assert (server.status()["verdict"]["kind"], server.findings()[before:]) == ("healthy", [])
    server.plant()
    verdict = server.handed_off()
    assert_names(verdict, 1, "sleep")
    assert verdict["group"] == "tp:0"


@pytest.mark.slow
def test_sglang_is_ended_when_the_rank_that_takes_requests_is_stopped(sglang):
    server = sglang(flags="--timeout=4")
    server.process.wait_for("scheduler_0=")
    time.sleep(1)
    os.kill(int(server.process.value("scheduler_0")), signal.SIGSTOP)
    verdict = server.handed_off()
    assert_names(verdict, 0, "stop")
    assert verdict["group"] == "tp:0 (gloo)"


def test_the_bootstrap_hooks_every_module_of_the_table(build, launch):
    check = (
        "import _collwatch_bootstrap as b; from collwatch._engines._table import ENGINES;"
        "assert set(b._ENGINE_MODULES) == {m for p, e in ENGINES.items() for m in (p, *e.modules, *e.frontends)}"
    )
    assert launch.run([build.command, "run", "--", sys.executable, "-c", check]).code == 0
