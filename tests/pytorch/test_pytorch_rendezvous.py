"""Ranks that wait for each other on the host: in making groups, and in gloo."""

import re

import pytest
from support.scenario import assert_clean, printed_verdicts

CULPRIT = 2
TIMEOUT = 8


def test_a_rank_never_reaches_init_process_group(launch, program, watched, scenario):
    job = launch(watched(program("rendezvous", "never_joins"), timeout=TIMEOUT), ranks=3)
    assert job.wait().codes == [75, 75, 75]
    assert "init_process_group" in job.lines("timeout")[0]
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("absent", [CULPRIT])


@pytest.mark.parametrize("fault", ["stops", "skips", "differs"])
def test_a_rank_goes_wrong_at_new_group(launch, program, watched, scenario, fault):
    job = launch(watched(program("rendezvous", "new_group", fault), timeout=TIMEOUT), ranks=4).wait()
    assert job.codes == [75] * 4
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed()
    assert scenario.blamed()[1] == [CULPRIT]


@pytest.mark.simulator_only
@pytest.mark.parametrize("call", ["all_reduce", "waited_later", "objects", "recv"])
def test_a_wait_in_gloo_warns_and_ends_nothing(launch, program, watched, scenario, call):
    job = launch(watched(program("rendezvous", "late_in_gloo", call), warn=2, timeout=TIMEOUT), ranks=3)
    job.wait_for(r"verdict: absent: rank 2 never issued .*\(gloo\)")
    assert scenario.collwatch("health").code == 1
    if call == "all_reduce":
        with pytest.raises(AssertionError, match="still running"):
            job[0].wait(TIMEOUT)
    job.post("go")
    job[0].wait_for("all clear")
    job.post("leave")
    assert_clean(job, tolerating=("warning", "verdict: absent: rank 2 "))


@pytest.mark.simulator_only
def test_the_progress_timeout_ends_a_wait_in_gloo(launch, program, watched, scenario):
    job = launch(watched(program("rendezvous", "late_in_gloo", "all_reduce"), **{"progress-timeout": TIMEOUT}), ranks=3)
    assert job.wait().codes == [75] * 3
    assert scenario.blamed() == ("absent", [CULPRIT])


@pytest.mark.simulator_only
def test_peers_whose_wait_in_gloo_fails_are_not_blamed(launch, program, watched, scenario):
    assert launch(watched(program("rendezvous", "raises_before_gloo")), ranks=3).wait().codes == [1, 1, 1]
    assert scenario.suspected() == [CULPRIT]


@pytest.mark.simulator_only
def test_an_exception_that_the_teardown_holds_up_is_shown(launch, program, watched, scenario):
    job = launch(watched(program("rendezvous", "raises_before_teardown"), timeout=TIMEOUT), ranks=3).wait()
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("exited", [CULPRIT])
    assert re.search(r"verdict: exited: rank 2 raised MemoryError at \S*rendezvous.py:\d+", job.stderr)


@pytest.mark.parametrize("fault", ["chain", "odd_one"])
def test_waits_are_followed_through_both_backends(launch, program, watched, scenario, machine, fault):
    libraries = {"TEST_NCCL": machine.library_dir / "libnccl.so.2"}
    if not machine.is_gpu:
        libraries["TEST_CUDA"] = machine.library_dir / "libcuda.so.1"
    job = launch(watched(program("rendezvous", "both_backends", fault), timeout=TIMEOUT), ranks=4, env=libraries)
    assert job.wait().codes == [75] * 4
    assert printed_verdicts(job.stderr)[-1] == scenario.blamed() == ("absent", [CULPRIT])


@pytest.mark.simulator_only
def test_unusual_groups_work_as_before(launch, program, watched):
    job = launch(watched(program("rendezvous", "unusual_groups")), ranks=4).wait(170)
    assert_clean(job)
    assert {process.value("value") for process in job} == {"18.0"}
    assert [note for note in job.lines("note") if "nothing was watched" not in note] == []
