"""A slow rank in unmodified PyTorch, at the default thresholds. Run with -n 0: jobs on one GPU slow each other."""

import time

import pytest
from support.process import eventually
from support.scenario import FINDINGS

pytestmark = pytest.mark.gpu_only

CULPRIT = 2
EVEN_SECONDS = 300


@pytest.mark.parametrize(
    ("loop", "fault", "side"), [("train", "loader", "host"), ("train", "kernel", "gpu"), ("replay", "loader", "host")]
)
def test_the_slow_rank_is_named_with_its_side(launch, program, watched, scenario, loop, fault, side):
    job = launch(watched(program("uneven", loop, fault)), ranks=4)
    job.wait_for("^training")
    job[CULPRIT].wait_for(": slow: rank 2 .* MHz")
    named = eventually(lambda: scenario.status()["stragglers"], "a straggler in the status", interval=0.5)
    assert [(rank["rank"], rank["side"]) for rank in named] == [(CULPRIT, side)]


def test_an_even_run_is_silent(launch, program, watched, scenario):
    job = launch(watched(program("uneven", "train", "none")), ranks=4)
    job.wait_for("^training")
    time.sleep(EVEN_SECONDS)
    assert job.codes == [None] * 4, "a job that has ended is silent too"
    found = scenario.status()
    assert [process["pace"] > 0 for process in found["processes"]] == [True] * 4
    assert found["stragglers"] == []
    assert [line for label in ("slow", *FINDINGS) for line in job.lines(label)] == []
