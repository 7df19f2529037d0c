"""The commonest faults of data-parallel training, many times over: work finishes in another order in each run."""

import json

import pytest
from support.scenario import printed_verdicts

pytestmark = pytest.mark.gpu_only

CULPRIT = 1


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
@pytest.mark.parametrize(
    ("fault", "right"),
    [
        ("dead_link", ("transport", [])),
        ("extra_call", ("mismatch", [CULPRIT])),
        ("short_shard", ("mismatch", [CULPRIT])),
    ],
    ids=["dead_link", "extra_call", "short_shard"],
)
@pytest.mark.parametrize("run", range(10), ids="run{}".format)
def test_the_verdict_is_right_live_and_afterwards(launch, program, watched, build, wrapper, fault, right, run):
    job = launch(watched(program("training", "train", wrapper, fault), warn=3, timeout=7), ranks=3 + run % 2).wait()
    assert set(job.codes) == {75}
    printed = [verdict for rank in job for verdict in printed_verdicts(rank.stderr.split("fault planted")[1])]
    assert set(map(str, printed)) == {str(right)}
    verdict = json.loads(launch.run([build.command, "diagnose", launch.records, "--json"]).stdout)
    assert (verdict["kind"], [culprit["rank"] for culprit in verdict["culprits"]]) == right
    if fault == "extra_call":
        assert verdict["sides"][1]["operation"] == "all_reduce of 7 x float32"
