"""Unmodified programs of other frameworks, and a server, on a real GPU."""

import pytest
from support.scenario import assert_clean, printed_verdicts

pytestmark = pytest.mark.gpu_only

TIMEOUT = 12
AT_LEAST = {
    "accelerate": {"collectives": 16},
    "lightning": {"collectives": 16},
    "jax": {"collectives": 8, "replays": 6},
    "cupy": {"collectives": 9, "replays": 8},
}


def assert_same_and_silent(job, bare, at_least):
    assert bare.wait().codes == [0] * len(bare)
    assert_clean(job.wait())
    assert job.lines("note") == []
    assert len(job.lines("watching")) == 1
    assert [rank.value("digest") for rank in job] == [rank.value("digest") for rank in bare]
    seen = {name: int(job[0].value(name)) for name in at_least}
    assert all(seen[name] >= at_least[name] for name in at_least), seen


@pytest.mark.parametrize("framework", AT_LEAST)
def test_a_healthy_job_is_silent_and_has_the_same_numbers(launch, program, watched, framework):
    command = program("frameworks", framework, "never")
    assert_same_and_silent(launch(watched(command), ranks=2), launch(command, ranks=2), AT_LEAST[framework])


@pytest.mark.parametrize("moment", ["first", "later"])
@pytest.mark.parametrize("framework", AT_LEAST)
def test_a_rank_that_stops_is_named(launch, program, watched, scenario, framework, moment):
    job = launch(watched(program("frameworks", framework, moment), timeout=TIMEOUT), ranks=3)
    assert job.wait().codes[::2] == [75, 75]
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("absent", [1])


def test_a_server_may_idle(launch, program, watched):
    job = launch(watched(program("server", "serve", "none", 1.5 * TIMEOUT), timeout=TIMEOUT, serving=1), ranks=2)
    bare = launch(program("server", "serve", "none", 0), ranks=2)
    assert_same_and_silent(job, bare, {"graphs": 18, "replays": 72, "collectives": 12})


def test_a_servers_worker_stops_between_two_graphs(launch, program, watched, scenario):
    job = launch(watched(program("server", "serve", "worker_stops", 0), timeout=TIMEOUT, serving=1), ranks=2)
    assert job.wait().codes == [75, 75]
    assert 'graph "job.py:' in job[0].lines("timeout")[0]
    assert scenario.suspected() == [1]
