"""Jobs on several hosts, under real Slurm, with the simulated GPU."""

import json
import re
import shlex
import time

import pytest
from support import hosts
from support.build_tree import REPO
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, printed_verdicts, simulated
from support.training import Training

pytestmark = [simulated, pytest.mark.release, pytest.mark.skipif(bool(hosts.why_not()), reason=str(hosts.why_not()))]

WARN, TIMEOUT = 4, 12
LIMITS = ["--warn", WARN, "--timeout", TIMEOUT]


@pytest.fixture
def cluster(launch):
    del launch.env["COLLWATCH_STORE"], launch.env["COLLWATCH_RECORD_DIR"]
    launch.env["HOME"] = launch.folder / "home"
    launch.env["HOME"].mkdir()
    return hosts.Cluster(launch, nodes=3)


@pytest.fixture
def training(launch):
    return Training(launch)


@pytest.fixture
def srun(build, cluster, python, training):
    """Starts training on every node, and waits until it is under way."""

    def start(options=LIMITS, per_node=2, inside=True, env=None, cwd=None):
        launcher, watcher = (
            ["srun", "--nodes", 3, "--ntasks", 3 * per_node, "--ntasks-per-node", per_node],
            [build.command, "run", *options, "--"],
        )
        words = [*launcher, *watcher] if inside else [*watcher, *launcher]
        job = cluster.head.start([*words, *python("trainer", "train")], env, cwd)
        training.advance(10)
        return job

    return start


def culprits(job):
    return {(kind, tuple(ranks)) for kind, ranks in printed_verdicts(job.stderr) if ranks}


def test_a_healthy_job_is_silent_and_leaves_nothing(srun, training, launch):
    job = srun()
    training.advance(100)
    training.finish()
    assert (job.wait().code, len(job.lines("watching")), job.stderr.count("\n")) == (0, 1, 1)
    assert list(launch.folder.glob("**/.collwatch*")) == []


@pytest.mark.parametrize("node", [0, 2], ids=["the rank in the phase", "its waiters"])
def test_a_budget_stands_when_the_store_is_lost(build, cluster, srun, training, node):
    redis = cluster.start_redis()
    job = srun([*LIMITS, "--store", redis])
    training.post("checkpoint-0")
    status = [build.command, "status", "--store", redis]
    eventually(lambda: "5 held" in cluster.head.start(status).wait().stdout, "the hold", interval=0.3)
    cluster.nodes[node].lose_redis()
    time.sleep(2 * TIMEOUT)
    assert job.lines("all clear") + job.lines("timeout") == []
    training.post("checkpointed")
    training.finish()
    assert (job.wait().code, culprits(job)) == (0, set())


def test_a_host_that_lost_the_store_is_not_blamed(cluster, srun, training):
    job = srun([*LIMITS, "--store", cluster.start_redis()])
    cluster.nodes[2].lose_redis()
    training.advance(100)
    training.post("hang-1")
    assert job.wait().code != 0
    assert culprits(job) == {("absent", (1,))}


def test_a_dead_host_is_named_at_the_default_settings(cluster, srun, training):
    job = srun([])
    training.advance(150)
    cluster.nodes[1].die()
    job.wait_for("verdict: ", timeout=120)
    job.wait_for("next: ")
    assert printed_verdicts(job.stderr)[0] == ("silent", [])
    assert "verdict: silent: ranks 2, 3 stopped reporting" in job.stderr


@pytest.mark.parametrize("inside", [True, False], ids=["srun collwatch run", "collwatch run srun"])
@pytest.mark.parametrize("shared", ["home", "working folder", "nothing"])
def test_a_culprit_alone_on_its_host_needs_no_setting(cluster, srun, training, shared, inside):
    env = {} if shared == "home" else {"HOME": cluster.private}
    job = srun(per_node=1, inside=inside, env=env, cwd=None if shared == "working folder" else cluster.private)
    training.advance(100)
    training.post("hang-2")
    job.wait()
    eventually(lambda: not cluster.running_jobs(), "the nodes to be free", interval=0.3)
    unseen = [note for note in job.lines("note") if note.startswith("not all of the job's 3 processes")]
    if shared == "nothing":
        assert (culprits(job), len(unseen)) == (set(), 1)
        assert "cancelling Slurm step" in job.stderr
    else:
        assert (job.code, culprits(job), unseen) == (ENDED_BY_COLLWATCH, {("absent", (2,))}, [])
        assert "cancelling" not in job.stderr


@pytest.mark.parametrize("shared", ["home", "working folder"])
def test_status_and_extend_take_a_slurm_job_id(build, cluster, srun, training, shared):
    env = {} if shared == "home" else {"HOME": cluster.private}
    job = srun([*LIMITS, "--job", "pretrain"], env=env)
    [job_id] = cluster.running_jobs()

    def collwatch(*words):
        return cluster.head.start([build.command, *words], env).wait()

    def processes():
        return json.loads(collwatch("status", "--json", "--job", job_id).stdout or "{}").get("processes", [])

    eventually(lambda: len(processes()) == 6, "all ranks", interval=0.3)
    unknown = collwatch("status", "--job", "pretrian")
    assert (unknown.code, unknown.stderr.splitlines()[-1]) == (1, f'  job "pretrain", Slurm id {job_id}')
    assert "confirmed by 6 of 6" in collwatch("extend", "10m", "--job", job_id).stdout
    training.post("hang-5")
    time.sleep(TIMEOUT + 3)
    assert job.running
    collwatch("extend", "0", "--job", job_id)
    assert job.wait().code == ENDED_BY_COLLWATCH


def test_the_log_ends_with_the_verdict_although_srun_has_a_code_of_its_own(build, cluster, python, training):
    rank = shlex.join(map(str, python("trainer", "train")))
    srun = ["srun", "--nodes", 3, "sh", "-c", f"{rank} || exit 1"]
    job = cluster.head.start([build.command, "run", *LIMITS, "--", *srun])
    training.advance(100)
    training.post("hang-2")
    assert job.wait().code == ENDED_BY_COLLWATCH
    closing = job.stderr.split("Exited with exit code 1")[-1]
    assert printed_verdicts(closing) == [("absent", [2])]
    evidence = closing.splitlines()[-1].removeprefix("collwatch: evidence: ")
    assert "trainer.py" in cluster.head.start([build.command, "diagnose", evidence]).wait().stdout


def test_the_recipe_requeues_a_job_without_its_broken_node(build, cluster, python, training, launch):
    env = {"PATH": f"{build.command.parent}:{launch.env['PATH']}", "COLLWATCH_WARN": WARN, "COLLWATCH_TIMEOUT": TIMEOUT}
    recipe = [REPO / "examples/requeue.sh", *python("stuck", "stalls_on_node1")]
    cluster.head.start(["sbatch", "--nodes", 2, "--output", "log", *recipe], env)
    log = launch.folder / "log"
    eventually(lambda: log.exists() and log.read_text().count("finished_on=") == 2, "a second attempt", interval=0.3)
    assert sorted(re.findall("finished_on=(.*)", log.read_text())) == ["node0", "node2"]
    assert "Take out of service: node1" in log.read_text()
