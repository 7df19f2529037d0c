"""The dump of the GPUs at the exit, which tells apart ranks that are all inside one replay."""

import os

import pytest
from support.dumps import make_dump
from support.scenario import SLACK, assert_ended, printed_verdicts

pytestmark = pytest.mark.simulator_only

TIMEOUT = 5


@pytest.fixture
def run(launch, build, python):
    def run(*arguments, flags=(), env=None):
        command = [build.command, "run", "--warn=2", f"--timeout={TIMEOUT}", *flags, "--", *python("stuck", *arguments)]
        job = launch(command, ranks=3, env=env).wait()
        assert_ended(job)
        return job

    return run


@pytest.fixture
def dumps(tmp_path):
    # CUDA 12.4, which built NCCL 2.21, gives its own version as the ELF version.
    return make_dump(tmp_path, "ncclDevKernel_AllReduce", 124), make_dump(tmp_path, "attention", 1)


def test_the_kernels_tell_ranks_in_one_replay_apart(run, scenario, dumps, tmp_path):
    job = run("stuck_in_replay", *dumps, env={"TMPDIR": tmp_path / "missing"})
    assert printed_verdicts(job.stderr)[0] == ("unknown", [])
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("device_stall", [1])
    assert "rank 1 is stuck in the kernel attention" in job[0].stderr
    assert "went_on" not in job.stdout


@pytest.mark.parametrize(
    ("flags", "env", "reason"),
    [
        (["--gpu-dump=off"], {}, None),
        (["--attach=plugin"], {}, None),
        ([], {"SIM_MPS": 1}, "under MPS"),
        ([], {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": 1}, "CUDA's own variables"),
        ([], {"CUDA_DEVICE_MAX_CONNECTIONS": 1}, "no room"),
    ],
    ids=["off", "plugin", "mps", "variables", "one_queue"],
)
def test_no_dump_is_taken_where_it_could_harm_or_cannot_run(run, scenario, dumps, flags, env, reason):
    job = run("stuck_in_replay", *dumps, flags=flags, env=env)
    assert scenario.blamed() == ("unknown", [])
    assert [reason in missing["missing"] for missing in scenario.diagnose().get("kernels", [])] == [True] * bool(reason)
    assert "went_on" not in job.stdout


@pytest.mark.parametrize(("flags", "names"), [([], []), (["--gpu-dump"], [["ncclDevKernel_AllReduce"]])])
def test_a_verdict_with_a_culprit_gets_a_dump_only_on_request(run, scenario, dumps, flags, names):
    run("hang", "sleep", flags=flags, env={"SIM_CORE_DUMP": dumps[0]})
    assert scenario.blamed() == ("absent", [1])
    assert [running["names"] for running in scenario.diagnose().get("kernels", [])] == names


def test_a_driver_that_writes_no_dump_costs_ten_seconds(run):
    job = run("stuck_in_replay", env={"SIM_CORE_DUMP": os.devnull})
    assert job[0].exited_at - job[0].started_at < TIMEOUT + 10 + 3 * SLACK
    assert "not known, since the driver wrote no dump in time" in job[0].stderr


def test_a_crash_during_the_dump_leaves_the_exit_code(launch, build, python):
    env = {"LD_PRELOAD": build.preload, "COLLWATCH_WARN": 2, "COLLWATCH_TIMEOUT": TIMEOUT, "SIM_CORE_DUMP": os.devnull}
    assert launch(python("stuck", "crashes_in_the_dump"), ranks=2, env=env).wait().codes == [75, 75]
