"""Communicators that unmodified programs make, split, shrink and destroy."""

import pytest
from support.scenario import assert_clean, assert_ended, assert_timed_out, needs_nccl, printed_verdicts, variants

LATECOMER = 2


@pytest.mark.parametrize("how", ["blocking", "nonblocking"])
def test_a_rank_never_comes_to_the_first_communicator(scenario, how):
    timeout = 6
    job = scenario.run(f"late_for_first_communicator {how}", f"--timeout={timeout}", ranks=3)
    assert job.wait().codes == [75, 75, 75]
    assert "nothing was watched" not in job.stderr
    assert ("absent", [LATECOMER]) in printed_verdicts(job.stderr)
    assert "stack:    rank 2\n              idleForEver" in job.stderr
    assert any("ncclCommInitRankConfig" in line for line in job.lines("timeout"))
    assert scenario.blamed() == ("absent", [LATECOMER])


@pytest.mark.parametrize(
    ("how", "call"),
    [("init", "ncclCommInitRankConfig"), ("split", "ncclCommSplit"), ("nonblocking_split", "ncclCommSplit")],
)
def test_a_rank_never_comes_to_a_later_one(scenario, how, call):
    job = scenario(f"late_for_second_communicator {how}", ranks=4, way="preload")
    assert_ended(job)
    assert any(call in line for line in job.lines("timeout"))
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("absent", [LATECOMER])


def test_pairs_are_made_in_a_ring(scenario):
    job = scenario("ring_of_pairs", ranks=3, way="preload")
    assert_ended(job)
    verdict = scenario.diagnose()
    assert (verdict["kind"], verdict["culprits"]) == ("cycle", [])
    assert [suspect["rank"] for suspect in verdict["suspects"]] == [0, 1, 2]


@variants("command, group", [("split", "half"), ("split nonblocking", "half"), ("shrink", "rest")])
def test_a_child_communicator_is_watched_with_its_own_members(scenario, machine, command, group):
    if command == "shrink":
        needs_nccl(machine, (2, 27), "ncclCommShrink")
    job = scenario(f"hang_after_{command}", ranks=4, way="preload")
    assert_ended(job)
    assert any(f'all_reduce #2 in group "{group}"' in line for line in job.lines("timeout"))
    assert scenario.blamed() == ("absent", [3])


def test_destroyed_communicators_are_forgotten(scenario):
    job = scenario("communicators_come_and_go", ranks=2, way="preload")
    assert_clean(job)
    assert job.lines("note") == []


def test_a_blocked_teardown_is_timed_out(scenario):
    assert_timed_out(scenario("blocked_destruction", way="preload")[0], "ncclCommDestroy", "the live graph")
