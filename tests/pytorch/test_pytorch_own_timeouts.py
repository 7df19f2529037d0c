"""PyTorch's own timeout comes first, as in torchtitan; its groups' names and ranks are the program's."""

import pytest
from support.job import torchrun
from support.scenario import SLACK, lateness, printed_verdicts

pytestmark = pytest.mark.simulator_only

GRACE = 5


@pytest.fixture
def simulated(launch, program, watched, build):
    launch.env.update(TEST_CUDA=build.simulator / "libcuda.so.1", TEST_NCCL=build.simulator / "libnccl.so.2")
    return lambda *arguments: watched(program("own_timeouts", *arguments))


def test_torchrun_is_handed_off_when_pytorch_gives_up(launch, program, watched, tmp_path):
    command = watched(torchrun(program("own_timeouts", "gloo_gives_up", 10), ranks=2), **{"on-verdict": "cat > hook"})
    process = launch.run(command, {"RENDEZVOUS_DIR": tmp_path})
    assert process.code == 75
    assert "warning at half time: the program's own timeout is 10s" in process.lines("warning")[0]
    assert printed_verdicts(process.stderr.split("collwatch: ended: ")[1]) == [("absent", [1])]
    assert '"absent"' in (tmp_path / "hook").read_text()


def test_a_program_that_has_got_over_its_timeout_keeps_its_code(launch, program, watched):
    job = launch(watched(program("own_timeouts", "goes_on")), ranks=2).wait()
    assert printed_verdicts(job.stderr)[0] == ("absent", [1])
    assert job.codes == [1, 1]


def test_a_group_that_cpp_connects_has_its_name_and_ends_after_its_timeout(launch, simulated):
    job = launch(simulated("nccl_lingers", 3, "own"), ranks=2).wait()
    assert job.codes == [75, 75]
    assert 'in group "fsdp"' in job[0].lines("timeout")[0]
    assert -0.1 < lateness(job[0], 3 + GRACE) < SLACK
    assert printed_verdicts(job.stderr)[-1] == ("absent", [1])


def test_pytorchs_abort_at_its_timeout_releases_nothing(launch, simulated):
    job = launch(simulated("nccl_is_aborted", 4, 4.5), ranks=2).wait()
    assert (job.codes, "released" in job.stdout) == ([75, 75], False)
    assert -0.1 < lateness(job[0], 4 + GRACE) < SLACK
    assert printed_verdicts(job.stderr)[-1] == ("absent", [1])


def test_the_programs_abort_before_that_timeout_goes_through(launch, simulated):
    launch(simulated("nccl_is_aborted", 8, 5), ranks=2)[0].wait_for("released")


def test_that_timeout_is_not_another_communicators(launch, simulated):
    job = launch(simulated("nccl_lingers", 1, "other"), ranks=2)
    job[0].wait_for("outlived")
    assert job.lines("warning") == []


def test_pytorch_that_is_told_to_end_no_wait_gets_no_deadline(launch, simulated):
    job = launch(simulated("nccl_lingers", 2, "own"), ranks=2, env={"TORCH_NCCL_ASYNC_ERROR_HANDLING": 0})
    assert "no timeout applies" in job[0].wait_for("warning: .*")[0]


def test_ranks_that_have_finished_wait_for_one_that_saves(launch, program, watched):
    process = launch.start(watched(program("gloo", "teardown_blocks"), warn=1))
    assert "no timeout applies" in process.wait_for("warning: .*destroy_process_group.*")[0]


def test_the_rank_that_is_passed_wins_over_the_variable(launch, program, watched):
    job = launch(watched(program("own_timeouts", "in_pods"), warn=4), ranks=3)
    eventual = job[0].wait_for(r"verdict: absent: rank (\d) never issued all_reduce")
    assert eventual[1] == "2"
    assert "collwatch [rank 1]: " in job[1].wait_for(r"^.*: warning: ")[0]


def test_the_wrappers_step_aside_while_no_group_needs_them(launch, program, watched):
    job = launch(watched(program("own_timeouts", "wrappers_step_aside"))).wait()
    assert job[0].value("wrapped") == "[True, False, True]"
