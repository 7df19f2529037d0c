"""The adapter's graph and abort paths, with no GPU."""

import re

import pytest

pytestmark = pytest.mark.simulator_only


@pytest.fixture
def simulated(launch, program, build):
    launch.env.update(
        PYTHONPATH=f"{launch.env['PYTHONPATH']}:{build.file('lib/collwatch/python')}",
        TEST_CUDA=build.simulator / "libcuda.so.1",
        TEST_NCCL=build.simulator / "libnccl.so.2",
    )
    return lambda *arguments: program("simulated_gpu", *arguments)


def test_a_graph_is_marked_and_named_after_its_line(launch, simulated):
    process = launch.run(simulated("graph_hangs"), {"COLLWATCH_TIMEOUT": 1})
    assert process.code == 75
    assert re.search(r'graph "simulated_gpu\.py:\d+"', process.lines("timeout")[0])


def test_a_failed_capture_raises_pytorchs_error_and_is_closed(launch, simulated):
    process = launch.run(simulated("capture_fails"))
    assert process.value("error") == "RuntimeError('the capture is invalid')"
    assert (process.value("open_captures"), process.value("graphs"), process.lines("note")) == ("0", "0", [])


def test_pending_work_gets_one_note(launch, simulated):
    job = launch(simulated("capture_while_work_is_pending"), ranks=2).wait()
    assert (job.codes, job[0].value("graphs"), job[0].value("open_captures")) == ([0, 0], "3", "0")
    (note,) = job[0].lines("note")
    assert "all_reduce" in note


@pytest.mark.parametrize("ending", ["exit", "destroy", "unchecked"])
def test_abort_releases_and_raises(launch, simulated, ending):
    rank = launch(simulated("aborted", ending), ranks=2, env={"COLLWATCH_ACTION": '"Abort"\r'})[0].wait()
    assert (rank.code, rank.value("abort_thread")) == (0, "collwatch-abort")
    if ending != "unchecked":
        assert (rank.value("raised"), rank.value("host_tensor")) == ("{'GroupFailedError'}", "1.0")
    if ending != "exit":
        assert rank.value("destroying") == ("GroupFailedError" if ending == "unchecked" else "NoneType")
        assert rank.value("afterwards") == "torch.int8"


def test_a_job_can_start_over_after_abort(launch, simulated):
    job = launch(simulated("starts_over"), ranks=2, env={"COLLWATCH_ACTION": "abort"}).wait()
    assert (job.codes, job[0].value("first"), job[0].value("second")) == ([0, 0], "2.0", "2.0")


def test_the_checks_leave_torch_compile_working(launch, simulated):
    process = launch.run(simulated("checks_change_nothing"), timeout=170)
    assert (process.value("missing"), process.value("compiled")) == ("[]", "[3.0, 3.0]")
    assert process.value("broken") == "[2.0, 2.0]"
