"""Calls that finish although the ranks' arguments differ."""

import re

import pytest
from support.scenario import assert_clean, every_way, needs_nccl, variants

CULPRIT = 2


def assert_one_warning(job, scenario):
    assert_clean(job, tolerating=["warning: mismatch: rank 2 "])
    [warning] = job.lines("warning")
    assert "mismatch: rank 2 disagrees with its peers" in warning
    numbers = [int(number) for number in re.findall(r"#(\d+)", warning)]
    assert numbers[0] <= 8 <= numbers[-1]
    assert scenario.blamed() == ("mismatch", [CULPRIT])


@variants(
    "way, how",
    [("preload", "eager"), ("preload", "replayed"), ("api", "replayed"), ("plugin", "eager")],
    ("api", "eager"),
    ("plugin", "replayed"),
)
def test_a_finished_mismatch_warns_once_while_the_job_runs(scenario, way, how):
    job = scenario(f"finished_mismatch {how}", ranks=4, way=way)
    job[0].wait_for("mismatch: ")
    assert scenario.collwatch("health").code == 0
    job.post("go")
    assert_one_warning(job, scenario)


# Ranks that share a busy GPU do not end before the first review.
@pytest.mark.simulator_only
def test_a_job_that_ends_before_a_review_is_warned_at_its_end(scenario):
    job = scenario.run("finished_mismatch eager", ranks=4, env={"SCENARIO_TIMEOUT_MS": 540_000})
    job.post("go")
    assert_one_warning(job, scenario)
    assert "on the count of collective #8" in job.stderr
    assert "all_reduce of 3 x float32" in job.stderr


def replayed_by_one(scenario, **options):
    needs_nccl(scenario.launch.machine, (2, 24), "not crashing on eager calls beside a live graph")
    return scenario("replayed_by_one", **options)


def test_the_next_run_on_the_same_store_is_judged_by_itself(scenario, launch):
    launch.env["COLLWATCH_JOB"] = "again"
    for _ in range(2):
        job = scenario("finished_mismatch eager", ranks=4)
        job.post("go")
        assert_clean(job, tolerating=["warning: mismatch: rank 2 "])
        [warning] = job.lines("warning")
        assert "mismatch: rank 2 " in warning
    assert_clean(replayed_by_one(scenario, ranks=4))


@every_way
def test_a_rank_may_replay_what_its_peers_issue_eagerly(scenario, launch, way):
    assert_clean(replayed_by_one(scenario, ranks=3, way=way))
    assert list(launch.records.rglob("*.collwatch")) == []
