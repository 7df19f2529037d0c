"""The last screen of a PyTorch job's log."""

import re
import sys
import time
from pathlib import Path

import pytest
from support.build_tree import REPO
from support.job import free_port, torchrun
from support.process import eventually
from support.scenario import printed_verdicts
from support.source import marked_line, places

PROGRAM = Path(__file__).parent / "programs/lines.py"
GPU = pytest.mark.gpu_only
TIMEOUT = 12


def accelerate(command, ranks):
    options = ["--multi_gpu", f"--num_processes={ranks}", f"--main_process_port={free_port()}"]
    return [sys.executable, "-m", "accelerate.commands.launch", *options, *command[1:]]


@pytest.fixture
def hang(launch, program, watched, tmp_path):
    def run(*arguments, launcher=torchrun, ranks=3, **flags):
        command = launcher(program("lines", *arguments), ranks)
        # Without a GPU the ranks wait in gloo, which has no deadline of its own.
        limits = {"warn": 4, "timeout": TIMEOUT, "progress-timeout": TIMEOUT + 2}
        process = launch.run(watched(command, **limits, **flags), {"RENDEZVOUS_DIR": tmp_path})
        assert process.code == 75
        return process.stderr.split("collwatch: ended: ")

    return run


@pytest.mark.parametrize("fault", ["sleep", "lock", "gil", "loader"])
def test_the_log_of_torchrun_ends_with_the_stuck_line(hang, scenario, fault):
    log, closing = hang("stuck", fault)
    line = marked_line(PROGRAM, fault)
    assert printed_verdicts(closing) == [("absent", [1])]
    assert line in closing
    assert closing.splitlines()[-1].startswith("collwatch: evidence: ")
    assert any(line in places(stack["frames"]) for stack in scenario.diagnose()["stacks"])

    job, root_cause = log.split("Root Cause")
    assert len(re.findall(r"\]: verdict: absent: rank 1 .*\n  culprit:", job)) == 1
    assert re.search(r"rank +: 1 ", root_cause)
    assert line in root_cause


@pytest.mark.simulator_only
def test_the_manuals_first_example(launch, program, watched):
    example = REPO / "examples/python/hang.py"
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=3", example]
    process = launch.run(watched(command, **{"warn": 4, "progress-timeout": TIMEOUT}))
    assert process.code == 75
    assert "exit after 9m0s, or later where the program allows it (now 30m0s)" in process.lines("watching")[0]
    closing = process.stderr.split("collwatch: ended: ")[1]
    assert printed_verdicts(closing) == [("absent", [1])]
    place = re.search(r"hang.py:\d+ in load_batch", closing)[0]
    assert place in (REPO / "README.md").read_text()
    assert place in (REPO / "docs/hung-job.md").read_text()


@pytest.mark.simulator_only
def test_the_manuals_server_idles(launch, program, watched, scenario):
    launch(watched([sys.executable, REPO / "examples/python/serve.py"], warn=2, serving=1), ranks=2)
    eventually(lambda: "waiting for a request" in scenario.collwatch("health").stdout, "an idle worker", interval=0.5)
    time.sleep(4)
    assert scenario.collwatch("health").code == 0


@GPU
def test_accelerate_ends_with_the_verdict(hang):
    _, closing = hang("stuck", "sleep", launcher=accelerate)
    assert marked_line(PROGRAM, "sleep") in closing
    assert 'in group "default_pg"' in closing


@GPU
def test_a_mismatch_has_each_sides_line_and_the_meshs_dimension(hang, scenario):
    _, closing = hang("mismatch", ranks=4)
    verdict = scenario.diagnose()
    assert (verdict["kind"], verdict["group"], verdict["remedy"]) == ("mismatch", "tp", {"action": "stop"})
    for side in verdict["sides"]:
        mark = {"0": "usual", "1": "odd"}[side["ranks"]["ranks"]]
        assert marked_line(PROGRAM, mark) in places(side["stack"])
        assert f"{marked_line(PROGRAM, mark)} in mismatch" in closing


@GPU
def test_a_dump_names_the_rank_and_its_kernel(hang, scenario):
    _, closing = hang("kernel_in_replay")
    assert printed_verdicts(closing) == [scenario.blamed()] == [("device_stall", [1])]
    assert re.search(r"rank 1 is stuck in the kernel \S*.*spin_kernel", closing)


@GPU
def test_a_compiled_graph_is_named_after_the_programs_function(launch, program, watched):
    process = launch.start(watched(program("lines", "compiled_graph"), warn=2))
    process.wait_for(r'warning: graph "compiled_graph.<locals>.decode \(lines.py:\d+\)"')


@GPU
def test_the_example_trains_on_past_a_hung_rank(launch, watched, figure):
    job = launch(watched([sys.executable, REPO / "examples/python/shrink.py"], warn=8, action="report"), ranks=4)
    job[0].wait_for("verdict: absent: rank 1")
    seen = time.monotonic()
    resumed = float(job[0].wait_for(r"step=10 at=(.*)")[1])
    figure("seconds from the verdict to the next step", round(resumed - seen, 2))
    assert job.wait().codes == [0] * 4
    assert resumed - seen < 3
    assert {job[rank].value("weight") for rank in (0, 2, 3)} == {"1.00"}
