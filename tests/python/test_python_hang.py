import pytest
from support.scenario import lateness


@pytest.fixture
def assert_ends_on_time(machine, figure):
    def check(job, timeout):
        late = lateness(job[0], timeout)
        figure("seconds from deadline to exit", late)
        assert job.codes == [75, 75]
        # The simulator shares its few CPUs with everything else.
        assert 0 <= late < (1 if machine.is_gpu else 5)

    return check


def test_an_eager_hang_ends_the_job(launch, python, assert_ends_on_time):
    job = launch(python("hangs", "eager"), ranks=2).wait()
    assert_ends_on_time(job, timeout=2)
    assert job[0].lines("timeout")[0].startswith('all_reduce #1 in group "world"')


def test_a_replay_hang_ends_the_job(launch, python, assert_ends_on_time):
    job = launch(python("hangs", "replay"), ranks=2).wait()
    assert_ends_on_time(job, timeout=2)
    assert 'graph "decode", replay 2' in job[0].lines("timeout")[0]


def test_a_skipped_replay_is_seen_in_an_unmodified_ctypes_program(launch, python, build, assert_ends_on_time):
    command = [build.command, "run", "--timeout", "5s", "--", *python("engine", "skip_replay")]
    job = launch(command, ranks=2, env={"PYTHONPATH": None}).wait()
    assert_ends_on_time(job, timeout=5)
    assert job[0].value("sum") == "2.0"
    assert "replay 3" in job[0].lines("timeout")[0]
    assert "rank 1" in job[0].lines("verdict")[-1]


@pytest.mark.parametrize("release_by", ["comm", "hook"])
def test_abort_releases_the_program_and_its_check_fails(launch, python, release_by):
    job = launch(python("hangs", "abort", release_by), ranks=2).wait()
    assert job.codes == [0, 0]
    assert all(rank.value("check").startswith("GroupFailedError(") for rank in job)
    assert job[0].value("launch").startswith("GroupFailedError(")
    if release_by == "hook":
        assert job[0].value("hook_thread") == "collwatch-release"
        assert job[0].value("comm_taken") == "False"
