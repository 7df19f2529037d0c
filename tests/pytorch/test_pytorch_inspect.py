"""`collwatch inspect` on real gloo jobs, in a host of their own, so that it finds no other test's."""

import json

import pytest
from support import hosts
from support.job import torchrun
from support.scenario import simulated

pytestmark = [simulated, pytest.mark.skipif(bool(hosts.why_not()), reason=str(hosts.why_not()))]


@pytest.fixture
def host(launch):
    (launch.folder / "private").mkdir()
    launch.env["RENDEZVOUS_DIR"] = launch.folder
    return hosts.Host(launch, "node0", launch.folder / "private")


def hang(job, launch):
    (launch.folder / "hang").touch()
    job.wait_for("hanging=")


def assert_left_as_it_was(job, launch):
    (launch.folder / "go-on").touch()
    assert job.wait().code == 0


def test_a_job_under_torchrun_is_found_moving_and_then_stuck(build, host, launch, program):
    job = host.start(torchrun(program("unwatched", "train"), ranks=2))
    job.wait_for("(?s)training=.*training=")
    assert host.start([build.command, "inspect"]).wait().stdout.startswith("unknown: the job is moving: ")

    hang(job, launch)
    launcher = host.run("pgrep", "--oldest", "--full", "torch.distributed.run").strip()
    found = host.start([build.command, "inspect", "--html", "page.html"])
    named = host.start([build.command, "inspect", "--json", launcher])
    assert found.wait().stdout.startswith("unknown: rank 1 is not seen to wait, and may be what the others wait for; ")
    assert "in load_batch" in (launch.folder / "page.html").read_text()
    verdict = json.loads(named.wait().stdout)
    [suspect] = verdict["suspects"]
    assert (verdict["culprits"], verdict["waiting"]["ranks"], verdict["ranks_read"]) == ([], "0", 2)
    assert (suspect["rank"], suspect["stack"][0]["function"]) == (1, "load_batch")
    assert_left_as_it_was(job, launch)


@pytest.mark.release
def test_ranks_that_a_program_has_spawned_are_found_without_a_launcher(build, host, launch, program):
    job = host.start(program("unwatched", "spawned"))
    hang(job, launch)
    verdict = json.loads(host.start([build.command, "inspect", "--json"]).wait().stdout)
    [suspect] = verdict["suspects"]
    assert (verdict["ranks_read"], suspect["rank"], suspect["stack"][0]["function"]) == (2, None, "load_batch")
    assert_left_as_it_was(job, launch)
