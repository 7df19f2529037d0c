"""Under `collwatch run`, what a program says for itself wins over the defaults."""

import re
import shutil

import pytest
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, assert_clean, printed_verdicts, simulated

pytestmark = simulated


@pytest.fixture
def run(build, launch, python):
    def start(*arguments, **env):
        return launch([build.command, "run", "--", *python("own_settings", *arguments)], ranks=2, env=env)

    return start


@pytest.mark.parametrize("after", ["communicator", "graph", "phase"])
def test_the_first_init_holds_though_watching_has_begun(run, after):
    job = run("init_comes_second", after).wait()
    assert (job.codes, job[1].value("started"), job[1].value("action")) == ([0, 0], "True", "report")
    assert "COLLWATCH_WARN is 250ms" in job[1].lines("warning")[0]
    assert "COLLWATCH_TIMEOUT is 1s" in job[1].lines("timeout")[0]
    assert "too late" not in job.stderr


def test_a_variable_still_wins_over_that_init(run):
    assert run("init_comes_second", "communicator", COLLWATCH_ACTION="exit")[1].wait().code == ENDED_BY_COLLWATCH


def test_an_init_before_the_first_communicator_chooses_the_store_and_the_job(run, scenario, tmp_path):
    job = run("names_its_job", tmp_path / "mine", COLLWATCH_STORE=None)
    job.wait_for("^result=1.0")
    eventually(lambda: scenario.collwatch("status", "--store", tmp_path / "mine", "--job=mine").code == 0, "the job")
    assert job.lines("note") == []


@pytest.mark.parametrize("wait", ["split", "creation", "all_reduce", "no_handle", "unregistered", "for_ever"])
def test_a_groups_timeout_covers_what_the_preload_sees_of_it(run, wait):
    assert_clean(run("patient_group", wait))


def test_it_does_not_cover_another_communicator(run):
    assert run("patient_group", "other")[1].wait().code == ENDED_BY_COLLWATCH


class TestPyTorchWithoutTheAdapter:
    """The library's name is all that tells of it, from Python or from C++."""

    @pytest.fixture
    def libtorch(self, build, tmp_path):
        return shutil.copy(build.file("stubs/libtracer.so"), tmp_path / "libtorch_cuda.so")

    def test_a_hang_is_diagnosed_and_has_no_deadline(self, run, libtorch, launch):
        job = run("beside_libtorch", libtorch, COLLWATCH_WARN=1)
        assert eventually(lambda: printed_verdicts(job.stderr), "a verdict")[0] == ("absent", [1])
        assert "no timeout applies" in job[0].lines("watching")[0]
        assert "no timeout applies" in job[0].lines("warning")[0]
        records = b"".join(path.read_bytes() for path in launch.records.rglob("*.collwatch"))
        assert max(map(int, re.findall(rb'"timeout_ms":(\d+)', records))) > 10 * 365 * 24 * 3600 * 1000

    @pytest.mark.parametrize(("arguments", "env"), [([], {"COLLWATCH_TIMEOUT": 2}), ([2], {})], ids=["user", "program"])
    def test_a_chosen_timeout_ends_it(self, run, libtorch, arguments, env):
        assert run("beside_libtorch", libtorch, *arguments, **env)[0].wait().code == ENDED_BY_COLLWATCH
