"""examples/job.yaml on a real Kubernetes, with real torchrun and the simulated GPU."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from support import kubernetes
from support.build_tree import REPO
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, simulated
from support.source import marked_line

pytestmark = [
    simulated,
    pytest.mark.release,
    pytest.mark.skipif(bool(kubernetes.why_not()), reason=str(kubernetes.why_not())),
]

PROGRAMS = Path(__file__).parent / "programs"
# Kubernetes waits for longer each time before it replaces a pod.
PATIENCE = 400


class Job:
    """Each attempt has a folder in `fabric`, which stands in for the GPUs' network. programs/pod.py makes it."""

    def __init__(self, cluster, fabric):
        self.cluster, self._fabric, self._attempts = cluster, fabric, []

    def pods(self, phase):
        found = [pod for pod in self.cluster.get("pods")["items"] if pod["status"]["phase"] == phase]
        return sorted(found, key=lambda pod: pod["metadata"]["name"])

    def await_attempt(self):
        """Returns the names of the pods, once a new attempt is training."""

        def begun():
            return {path.parent for path in self._fabric.glob("*/steps")} - set(self._attempts)

        self._attempts.extend(eventually(begun, "an attempt", PATIENCE))
        return [pod["metadata"]["name"] for pod in self.pods("Running")]

    def post(self, name, text=""):
        (self._attempts[-1] / "draft").write_text(text)
        (self._attempts[-1] / "draft").rename(self._attempts[-1] / name)

    def finish(self):
        self.post("last-step", str(int((self._attempts[-1] / "steps").read_text()) + 20))

        def outcome():
            return {c["type"] for c in self.cluster.get("job/train")["status"].get("conditions", [])} & {
                "Complete",
                "Failed",
            }

        assert eventually(outcome, "the Job's end", PATIENCE, interval=1) == {"Complete"}


@pytest.fixture
def job(build, launch):
    fabric = launch.folder / "fabric"
    fabric.mkdir()
    fabric.chmod(0o777)
    lent = dict.fromkeys(("/usr", sys.base_prefix, sys.prefix, REPO / "tests", build.root), "ro")
    with kubernetes.running(launch, lent | {fabric: "rw"}) as cluster:
        files = {name: Path("usr", name) for name in ("bin", "lib", "lib64")}
        files |= {"tmp": None, "job": None, "job/train.py": PROGRAMS / "pod.py"}
        env = {
            "PATH": f"{build.command.parent}:{os.path.dirname(sys.executable)}:/usr/bin",
            "LD_LIBRARY_PATH": build.simulator,
            "SIM_FABRIC_DIR": fabric,
            # The defaults would take nine minutes for each hang.
            "COLLWATCH_WARN": 10,
            "COLLWATCH_TIMEOUT": 30,
        }
        config = {"User": str(kubernetes.USER), "WorkingDir": "/job", "Env": [f"{k}={v}" for k, v in env.items()]}
        cluster.add_image(files, config)
        cluster.apply((REPO / "examples/job.yaml").read_text().replace("IMAGE", kubernetes.IMAGE))
        yield Job(cluster, fabric)
        for pod in cluster.get("pods")["items"]:
            # It is shown if the test has failed.
            print(cluster.logs(pod["metadata"]["name"]))


def test_a_hang_is_named_in_both_pods_and_the_job_is_retried(job):
    pods = job.await_attempt()

    def inside(pod, *command):
        return job.cluster.kubectl("exec", pod, "--", *command)

    def reporting(pod):
        return len(json.loads(inside(pod, "collwatch", "status", "--json"))["processes"])

    rights = inside(pods[1], "cat", "/proc/1/status")
    assert re.search(rf"^Uid:\t{kubernetes.USER}\t", rights, re.MULTILINE)
    assert re.search(r"^CapEff:\t0+$", rights, re.MULTILINE)
    eventually(lambda: [reporting(pod) for pod in pods] == [16, 16], "status to show all ranks", interval=1)
    assert "confirmed by 16 of 16" in inside(pods[1], "collwatch", "extend", "1s")

    job.post("hang-11")
    eventually(lambda: len(job.pods("Failed")) >= 2, "both pods to end", PATIENCE, interval=1)
    ended = [pod["status"]["containerStatuses"][0]["state"]["terminated"] for pod in job.pods("Failed")]
    assert [end["exitCode"] for end in ended] == [ENDED_BY_COLLWATCH] * 2
    for end in ended:
        assert end["message"].startswith("absent: rank 11 ")
        assert "culprit:  rank 11 (host train-1, " in end["message"]
        assert marked_line(PROGRAMS / "trainer.py", "hang") in end["message"]

    assert not set(job.await_attempt()) & set(pods)
    job.finish()


@pytest.mark.parametrize("index", [0, 1], ids=["the store's pod", "the other"])
def test_an_eviction_does_not_fail_the_job(job, index):
    pods = job.await_attempt()
    job.cluster.evict(pods[index])
    assert not set(job.await_attempt()) & set(pods)
    job.finish()
