"""Jobs on hosts that share nothing and have no setting, so that the ranks meet in the job's own TCPStore."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import hosts
from support.build_tree import REPO
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, printed_verdicts, simulated
from support.source import marked_line
from support.training import Training

pytestmark = [simulated, pytest.mark.slow, pytest.mark.skipif(bool(hosts.why_not()), reason=str(hosts.why_not()))]

TRAINER = Path(__file__).parent / "programs/trainer.py"
LIMITS = ["--warn", 4, "--timeout", 12]
MASTER = hosts.address_of(0)
release = pytest.mark.release


class Job:
    def __init__(self, build, launch, nodes):
        del launch.env["COLLWATCH_STORE"], launch.env["COLLWATCH_RECORD_DIR"]
        self._command, self.training = build.command, Training(launch)
        self._network = hosts.Network(launch, nodes)
        self.nodes = self._network.nodes
        launch.env.update(HOME=self._network.private, GLOO_SOCKET_IFNAME="eth0", OMP_NUM_THREADS=1)

    def start(self, number, *command, env=None):
        return self.nodes[number].start([self._command, *command], env, self._network.private)

    def torchrun(self, *options, scenario="train"):
        """One rank on each host."""
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={len(self.nodes)}", *options]
        return [
            self.start(
                n, "run", *LIMITS, "--", *torchrun, f"--node-rank={n}", f"--master-addr={MASTER}", TRAINER, scenario
            )
            for n in range(len(self.nodes))
        ]

    def await_all_ranks(self):
        def reporting(number):
            return len(json.loads(self.start(number, "status", "--json").wait().stdout or "{}").get("processes", []))

        self.training.advance(1)
        for number in range(len(self.nodes)):
            eventually(lambda n=number: reporting(n) == len(self.nodes), "status to show all ranks", interval=0.5)


@pytest.fixture
def job(request, build, launch):
    return Job(build, launch, getattr(request, "param", 2))


@pytest.mark.parametrize("culprit", [1, pytest.param(0, marks=release)])
def test_a_hang_is_named_on_both_hosts(job, culprit):
    runs = job.torchrun()
    job.await_all_ranks()
    assert "confirmed by 2 of 2" in job.start(1, "extend", "1s").wait().stdout
    job.training.post(f"hang-{culprit}")
    for run in runs:
        closing = run.wait().stderr.split("collwatch: ended: ")[-1]
        assert (run.code, printed_verdicts(closing)) == (ENDED_BY_COLLWATCH, [("absent", [culprit])])
        assert marked_line(TRAINER, "hang") in closing


@release
def test_a_healthy_job_is_silent(job):
    runs = job.torchrun()
    job.await_all_ranks()
    job.training.advance(200)
    job.training.finish()
    assert [(run.wait().code, run.lines("note") + run.lines("verdict")) for run in runs] == [(0, [])] * 2


@release
@pytest.mark.parametrize("job", [3], indirect=True)
@pytest.mark.parametrize("fate", ["dies", "is cut off"])
def test_the_stores_host_is_a_suspect_when_it(job, fate):
    runs = job.torchrun()
    job.await_all_ranks()
    job.training.advance(50)
    if fate == "dies":
        job.nodes[0].die()
    else:
        job.nodes[0].lose_link()
        job.training.post("hang-0")  # the simulator's collectives do not use the link
    for run in runs[1:]:
        run.wait_for("collwatch.*: note: ending the process with code 75")
        assert re.search(r"suspect: +host node0 has the job's store, which no longer answers", run.stderr)
        assert [ranks for _, ranks in printed_verdicts(run.stderr) if ranks] == []


@release
@pytest.mark.parametrize("job", [3], indirect=True)
def test_a_host_that_is_cut_off_diagnoses_alone_and_the_others_together(job):
    runs = job.torchrun()
    job.await_all_ranks()
    job.nodes[2].lose_link()
    job.training.advance(100)
    job.training.post("hang-1")
    for run in runs:
        run.wait_for("collwatch.*: note: ending the process with code 75")
    assert [printed_verdicts(run.stderr)[0] for run in runs[:2]] == [("absent", [1])] * 2
    assert printed_verdicts(runs[2].stderr)[-1] == ("transport", [])
    assert "port eth0 of node2 (rank 2) is down" in runs[2].stderr


@release
def test_a_restart_by_torchrun_gets_a_verdict_of_its_own(job):
    runs = job.torchrun("--max-restarts=1", scenario="hang_in_each_attempt")
    for run in runs:
        assert run.wait(240).code == ENDED_BY_COLLWATCH
        verdicts = printed_verdicts(run.stderr)
        assert list(dict.fromkeys(tuple(ranks) for _, ranks in verdicts if ranks)) == [(0,), (1,)]


@release
def test_without_torchrun_the_adapter_finds_the_store_in_rank_0(job):
    program = [sys.executable, REPO / "examples/python/hang.py"]
    env = {"MASTER_ADDR": MASTER, "MASTER_PORT": 29500, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1, "LD_LIBRARY_PATH": None}
    runs = [
        job.start(n, "run", *LIMITS, "--progress-timeout=20", "--", *program, env=env | {"RANK": n}) for n in (0, 1)
    ]
    for run in runs:
        assert (run.wait().code, printed_verdicts(run.stderr)[-1]) == (ENDED_BY_COLLWATCH, ("absent", [1]))
