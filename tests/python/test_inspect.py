"""`collwatch inspect` on simulated GPUs, in hosts made of namespaces, so that it finds no other test's job."""

import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from support import hosts
from support.network import Network
from support.process import eventually
from support.scenario import simulated
from support.training import Training

pytestmark = [simulated, pytest.mark.slow, pytest.mark.skipif(bool(hosts.why_not()), reason=str(hosts.why_not()))]


@pytest.fixture
def host(launch):
    (launch.folder / "private").mkdir()
    return hosts.Host(launch, "node0", launch.folder / "private")


@pytest.fixture
def stuck_job(host, launch, python):
    """Returns the ranks, and the pid of the first on its host."""

    def start(port, size, *wrapper):
        folder = launch.folder / f"job-{port}"
        folder.mkdir()
        env = {"RENDEZVOUS_DIR": folder, "WORLD_SIZE": size, "MASTER_ADDR": "node0", "MASTER_PORT": port}
        ranks = [host.start([*wrapper, *python("ras", "last_is_absent")], env | {"RANK": rank}) for rank in range(size)]
        for rank in ranks:
            rank.wait_for("stuck=")
        return ranks, (folder / "pid-0").read_text()

    return start


def wait_for_a_standstill(training):
    def stands_still():
        steps = training.steps
        time.sleep(2)
        return training.steps == steps

    eventually(stands_still, "the hang")


def test_of_two_jobs_on_one_port_of_ras_only_the_chosen_one_is_asked(build, host, stuck_job):
    assert host.start([build.command, "inspect"]).wait().code == 1
    (_, pid), (others, other_pid) = stuck_job(1, 3), stuck_job(2, 2)
    listed = host.start([build.command, "inspect"]).wait()
    assert listed.code == 2
    assert sorted(re.findall(r"pid (\d+): (ranks .*?) of", listed.stderr)) == sorted(
        [(pid, "ranks 0-2"), (other_pid, "ranks 0, 1")]
    )

    text = host.start([build.command, "inspect", pid]).wait().stdout
    assert text.startswith('absent: rank 2 never issued all_reduce #2 in group "abc"\n')
    assert re.search(r"ras.py:\d+ in last_is_absent", text)
    assert not [rank for rank in others if "asked" in rank.stdout]
    for word, complaint in ("1", "has loaded NCCL"), ("999999", "no process 999999"), ("job.log", "not a pid"):
        refused = host.start([build.command, "inspect", word]).wait()
        assert (refused.code, complaint in refused.stderr) == (2, True)


def test_a_user_who_may_not_read_the_ranks_is_told_why_and_has_what_ras_knows(build, host, stuck_job):
    _, pid = stuck_job(1, 2)
    with tempfile.TemporaryDirectory(dir="/tmp") as prefix:
        os.chmod(prefix, 0o755)
        for file in "bin/collwatch", "lib/collwatch-helper", "lib/libcollwatch.so":
            Path(prefix, file).parent.mkdir(exist_ok=True)
            shutil.copy(build.file(file), Path(prefix, file))
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        text = host.start([*nobody, f"{prefix}/bin/collwatch", "inspect", pid], cwd="/").wait().stdout
    assert text.startswith('unknown: rank 1 never reached all_reduce #2 in group "abc"')
    assert "run this as the job's user, whose id is 0, or with sudo" in text


def test_a_watched_job_gives_its_own_verdict(build, host, stuck_job):
    ranks, _ = stuck_job(1, 2, build.command, "run", "--warn", 1, "--")
    ranks[0].wait_for("verdict: ")
    verdict = json.loads(host.start([build.command, "inspect", "--json"]).wait().stdout)
    assert (verdict["source"], verdict["kind"], [c["rank"] for c in verdict["culprits"]]) == (
        "collwatch",
        "absent",
        [1],
    )


@pytest.mark.release
def test_the_hosts_outputs_add_up_to_a_dead_link(build, launch, python):
    network, training = Network(launch, 3), Training(launch)
    for rank, host in enumerate(network.nodes):
        host.start(python("links", "ring", *network.addresses), {"RANK": rank, "WORLD_SIZE": 3})
    training.advance(5)
    network.drop(network.nodes[1])
    training.post("stall")
    wait_for_a_standstill(training)
    outputs = [host.start([build.command, "inspect", "--json"]) for host in network.nodes]
    (launch.folder / "all.log").write_text("".join(f"a line of the scheduler's\n{o.wait().stdout}" for o in outputs))
    verdict = json.loads(launch.run([build.command, "diagnose", "--json", "all.log"]).stdout)
    assert (verdict["kind"], verdict["remedy"]) == ("transport", {"action": "exclude", "hosts": ["node1"]})


@pytest.mark.release
def test_srun_overlap_inspects_every_node(build, launch, python):
    cluster, training = hosts.Cluster(launch, nodes=3), Training(launch)
    job = cluster.head.start(["srun", "--nodes", 3, "--ntasks", 6, "--ntasks-per-node", 2, *python("trainer", "train")])
    training.advance(10)
    training.post("hang-3")
    wait_for_a_standstill(training)
    [job_id] = cluster.running_jobs()
    srun = ["srun", "--jobid", job_id, "--overlap", "--nodes", 3, "--ntasks-per-node", 1, "--output", "hang-%N.json"]
    assert cluster.head.start([*srun, build.command, "inspect", "--json"]).wait().code == 0
    saved = sorted(launch.folder.glob("hang-*.json"))
    verdict = json.loads(launch.run([build.command, "diagnose", "--json", *saved]).stdout)
    [suspect] = verdict["suspects"]
    assert (len(saved), suspect["rank"], suspect["host"], suspect["stack"][0]["function"]) == (3, 3, "node1", "idle")
    assert (verdict["waiting"]["ranks"], verdict["unseen"]["count"], job.running) == ("0-2,4,5", 0, True)


@pytest.mark.release
def test_a_stopped_rank_is_named_and_stays_stopped(build, host, stuck_job):
    _, pid = stuck_job(1, 3)
    host.run("kill", "-STOP", pid)
    text = host.start([build.command, "inspect"]).wait().stdout
    assert text.startswith("silent: rank 0 got stopped by a signal or a debugger")
    assert host.run("ps", "-o", "stat=", pid).startswith("T")
