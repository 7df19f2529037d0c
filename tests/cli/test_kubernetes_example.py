"""The manifest and the probes that the manual offers, read as Kubernetes reads them."""

import pytest
import yaml
from support.build_tree import REPO
from support.scenario import ENDED_BY_COLLWATCH

pytestmark = pytest.mark.simulator_only


def action_on(code, conditions):
    """The first rule that matches decides. Without one, the failure counts against backoffLimit."""
    _, job = yaml.safe_load_all((REPO / "examples/job.yaml").read_text())
    for rule in job["spec"]["podFailurePolicy"]["rules"]:
        codes = rule.get("onExitCodes")
        if codes and (code in codes["values"]) == (codes["operator"] == "In"):
            return rule["action"]
        if any(condition["type"] in conditions for condition in rule.get("onPodConditions", [])):
            return rule["action"]
    return "Count"


@pytest.mark.parametrize(
    ("code", "conditions", "action"),
    [
        (ENDED_BY_COLLWATCH, [], "Count"),
        (137, [], "Count"),
        (143, [], "Count"),
        (1, ["DisruptionTarget"], "Ignore"),
        (137, ["DisruptionTarget"], "Ignore"),
        (1, [], "Count"),
    ],
)
def test_an_eviction_is_ignored_and_no_code_fails_the_job_at_once(code, conditions, action):
    assert action_on(code, conditions) == action


def test_no_page_offers_a_probe_that_kills():
    pages = [*REPO.glob("docs/**/*.md"), *REPO.glob("examples/*.yaml"), REPO / "README.md"]
    assert [page.name for page in pages if "livenessProbe:" in page.read_text()] == []
