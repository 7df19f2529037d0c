"""Unmodified PyTorch programs that hang, on a real GPU."""

import json
import re
import time
from pathlib import Path

import pytest
from support.job import torchrun
from support.process import eventually
from support.scenario import lateness, printed_verdicts

pytestmark = pytest.mark.gpu_only

# Longer than a first collective takes to make its communicator on a GPU that many ranks share.
TIMEOUT = 10


def test_pytorchs_own_timeout_is_handed_off(launch, program, watched, figure, tmp_path):
    command = torchrun(program("faults", "past_own_timeout", TIMEOUT), ranks=3)
    process = launch.run(watched(command), {"RENDEZVOUS_DIR": tmp_path})
    late = lateness(process, TIMEOUT)
    figure("seconds from PyTorch's timeout to the end", late)
    assert process.code == 75
    assert printed_verdicts(process.stderr.split("collwatch: ended: ")[1]) == [("absent", [1])]
    assert -1 < late < 15


def test_a_bare_jobs_log_gives_the_absent_rank(launch, program, build, tmp_path):
    command = torchrun(program("faults", "past_own_timeout", 3), ranks=3)
    process = launch.run(command, {"RENDEZVOUS_DIR": tmp_path, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 500})
    (tmp_path / "job.log").write_text(process.stderr)
    verdict = json.loads(launch.run([build.command, "diagnose", "--json", "job.log"]).stdout)
    assert [rank["rank"] for rank in verdict["culprits"] or verdict["suspects"]] == [1]


def test_a_replay_hang_ends_a_torchrun_job(launch, program, watched, figure, tmp_path):
    command = torchrun(program("faults", "skipped_replay"), ranks=2)
    process = launch.start(watched(command, timeout=TIMEOUT), {"RENDEZVOUS_DIR": tmp_path})
    deadline = float(process.wait_for(r"^stuck_at=(.*)$").group(1)) + TIMEOUT
    workers = [Path("/proc", (tmp_path / f"pid-{rank}").read_text()) for rank in range(2)]
    eventually(lambda: not any(worker.exists() for worker in workers), "the workers to end", interval=0.005)
    late = time.monotonic() - deadline
    figure("seconds from deadline to workers gone", round(late, 3))
    figure("seconds from deadline to torchrun gone", round(process.wait().exited_at - deadline, 3))
    assert process.code != 0
    assert re.search(r"exitcode\s*: 75", process.stderr)
    assert any(re.search(r'graph "job\.py:\d+", replay 2', line) for line in process.lines("timeout"))
    assert "rank 1" in process.lines("verdict")[-1]
    assert -0.1 < late < 1


def test_a_graph_without_nccl_is_watched(launch, program, watched, figure):
    process = launch.run(watched(program("faults", "spinning_graph"), timeout=2))
    late = lateness(process, 2)
    figure("seconds from deadline to exit", late)
    assert process.code == 75
    assert re.search(r'graph "job\.py:\d+"', process.lines("timeout")[0])
    assert 0 <= late < 1


@pytest.mark.parametrize("how", ["eager", "replay"])
def test_abort_raises_before_the_result_is_used(launch, program, watched, how):
    job = launch(watched(program("faults", "aborted", how), timeout=TIMEOUT, action="abort"), ranks=2).wait()
    assert "used=" not in job.stdout
    assert (job[0].value("error"), job[0].value("later")) == ("GroupFailedError", "{'GroupFailedError'}")
    if how == "eager":
        assert (job.codes, job[0].value("destroying"), job[0].value("usable")) == ([0, 0], "None", "256.0")
    else:
        # Each has a `collwatch run` of its own, and only one of those has seen a stall.
        assert job.codes == [75, 1]


@pytest.mark.parametrize(
    ("fault", "kind", "culprits"),
    [
        pytest.param("one_rank_fails absent", "absent", [2], id="d1"),
        pytest.param("one_rank_fails device", "device_stall", [2], id="d2"),
        pytest.param("one_rank_fails SIGKILL", "dead", [2], id="d3-killed"),
        pytest.param("one_rank_fails SIGSTOP", "silent", [2], id="d3-stopped"),
        pytest.param("wrong_root", "mismatch", [2], id="d4"),
        pytest.param("both_send_first", "cycle", [0, 1], id="d5-sends"),
        pytest.param("opposite_orders", "cycle", [0, 1], id="d5-groups"),
        pytest.param("stalled_pipeline", "absent", [1], id="d6"),
    ],
)
def test_the_rank_at_fault_is_named(launch, program, watched, build, figure, fault, kind, culprits):
    job = launch(watched(program("faults", *fault.split()), timeout=TIMEOUT), ranks=4)
    alive = [process.wait() for rank, process in enumerate(job) if not ("SIG" in fault and rank in culprits)]
    deadline = min(float(process.value("stuck_at")) for process in alive) + TIMEOUT
    late = max(process.exited_at for process in alive) - deadline
    figure("seconds from deadline to all ranks gone", round(late, 3))
    assert {process.code for process in alive} == {75}
    assert alive[0].lines("verdict")[-1].startswith(f"{kind}: ")
    verdict = json.loads(launch.run([build.command, "diagnose", launch.records, "--json"]).stdout)
    # These cycles are of one rank against one.
    named = verdict["suspects" if kind == "cycle" else "culprits"]
    assert (verdict["kind"], sorted(rank["rank"] for rank in named)) == (kind, culprits)
    assert late < 2
