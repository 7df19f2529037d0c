"""Jobs that never hang, and that a rank holds up. Each takes half a minute, as it would a user's."""

import re
import urllib.request

import pytest
from support.process import eventually
from support.scenario import FINDINGS, simulated, variants

pytestmark = pytest.mark.slow

CULPRIT = 2
DEFAULT_TIMEOUT = 540


def named(scenario):
    return eventually(lambda: scenario.status()["stragglers"], "a straggler in the status", interval=0.5)


def assert_unharmed(job, scenario):
    assert all(rank.running for rank in job)
    assert [line for label in FINDINGS for line in job.lines(label)] == []
    assert scenario.collwatch("health").code == 0


@variants(
    "way, how, side",
    [("preload", "host,replayed", "host"), ("preload", "gpu,replayed", "gpu")],
    ("api", "host,paired", "host"),
    ("plugin", "gpu,paired", "gpu"),
)
def test_the_slow_rank_is_named_with_its_side(scenario, way, how, side):
    job = scenario(
        f"straggler {how}", ranks=4, way=way, env={"COLLWATCH_WARN": 8, "COLLWATCH_TIMEOUT": DEFAULT_TIMEOUT}
    )
    job[CULPRIT].wait_for(": slow: rank 2 ")
    [straggler] = named(scenario)
    assert (straggler["rank"], straggler["kind"], straggler["side"]) == (CULPRIT, "slow_rank", side)
    assert 0.1 < straggler["cost"] < 0.4
    job.wait_for("^notice=rank 2 .* costs at least")
    assert len(job.lines("slow")) == 1
    assert_unharmed(job, scenario)


@simulated
def test_from_beginning_to_end_at_the_default_thresholds(scenario, launch, build, tmp_path):
    job = scenario.run("straggler gpu", ranks=4, env={"SIM_GPU_TROUBLE": "hot"})
    server = launch.start([build.command, "serve", "--listen", "127.0.0.1:0"])
    line = job[CULPRIT].wait_for(": slow: (.*)")[1]
    assert re.search("the GPU is late.*GPU-simulated.*1000 of 2000 MHz, throttled by heat", line)
    assert named(scenario)[0]["gpu"]["troubles"] == ["throttled by heat"]

    assert all(5 < process["pace"] < 17 for process in scenario.status()["processes"])
    assert "slow:     rank 2 " in scenario.collwatch("status").stdout
    with urllib.request.urlopen(server.wait_for(r"http://\S+")[0]) as metrics:
        assert re.search(r'^collwatch_straggler_cost_ratio\{.*rank="2",side="gpu"\} 0\.', metrics.read().decode(), re.M)
    page = tmp_path / "page.html"
    assert "slow:     rank 2 " in scenario.collwatch("diagnose", launch.records, "--html", page).stdout
    assert re.findall(r'class="chart named"><span>(.*?)<', page.read_text()) == ["rank 2"]

    job.post("mend")
    job[CULPRIT].wait_for(": recovered: rank 2 no longer holds up the job")
    eventually(lambda: scenario.status()["stragglers"] == [], "an empty list", interval=0.5)
    assert (len(job.lines("slow")), len(job.lines("recovered"))) == (1, 1)
    assert_unharmed(job, scenario)


@simulated
def test_a_heavy_stage_is_an_uneven_split(scenario):
    job = scenario.run("uneven_split", "--warn", "8", ranks=4)
    job[2].wait_for(r": slow: pipeline stage 1 \(2 ranks, from rank 2\).*no one GPU is at fault")
    eventually(lambda: len(named(scenario)) == 2, "both ranks", interval=0.5)
    assert [(rank["rank"], rank["kind"]) for rank in named(scenario)] == [(2, "uneven_split"), (3, "uneven_split")]
    assert len(job.lines("slow")) == 1
    assert_unharmed(job, scenario)


@simulated
def test_launches_far_shorter_than_a_sample_are_enough(scenario):
    # Two ranks need more evidence than a busy machine gives in time.
    job = scenario.run("straggler_among_many_launches", "--warn", "8", ranks=4)
    job[1].wait_for(": slow: rank 1 ")
    assert [rank["rank"] for rank in named(scenario)] == [1]


@simulated
def test_neither_a_phase_nor_an_untimed_job_is_reported(scenario):
    def start(name, how, **env):
        return scenario(f"straggler {how}", ranks=3, env={"COLLWATCH_WARN": 8, "COLLWATCH_JOB": name} | env)

    silent = [start("excused", "phase"), start("untimed", "host", COLLWATCH_STRAGGLERS="off")]
    for job in silent:
        job.wait_for("running=1")
    start("control", "host")[CULPRIT].wait_for(": slow: ")
    assert [line for job in silent for line in job.lines("slow")] == []
    assert "untimed:  3 of 3 processes" in scenario.collwatch("status", "--job", "untimed").stdout
    assert "untimed:" not in scenario.collwatch("status", "--job", "control").stdout
