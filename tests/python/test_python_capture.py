import pytest
from support.scenario import unless_the_driver_crashes

SIMULATED = pytest.mark.simulator_only


@pytest.mark.parametrize(
    "mode", ["global", pytest.param("thread_local", marks=SIMULATED), pytest.param("relaxed", marks=SIMULATED)]
)
def test_no_capture_is_lost(launch, python, figure, mode):
    job = launch(python("captures", "capture_after_warm_up", mode), ranks=2).wait(170)
    assert job.codes == [0, 0]
    figure("captures lost of 1,000, by rank", [rank.value("lost") for rank in job])
    for rank in job:
        assert (rank.value("lost"), rank.value("sums"), rank.value("open_captures")) == ("0", "{2.0}", "0")


def test_a_drain_hook_saves_captures_from_a_naive_poller(launch, python, figure):
    job = launch(python("captures", "capture_beside_poller", 1000, "hook"), ranks=2).wait(170)
    assert job.codes == [0, 0]
    figure("captures lost of 1,000, by rank", [rank.value("lost") for rank in job])
    assert [rank.value("lost") for rank in job] == ["0", "0"]


def test_control_loses_captures_without_the_drain(launch, python, figure):
    job = unless_the_driver_crashes(
        lambda: launch(python("captures", "capture_beside_poller", 100, "no-hook"), ranks=2)
    )
    assert job.codes == [0, 0]
    figure("captures lost of 100, by rank", [rank.value("lost") for rank in job])
    assert all(int(rank.value("lost")) > 0 for rank in job)


def test_a_drain_that_gives_up_names_the_work(launch, python):
    process = launch.run(python("captures", "drain_gives_up"))
    for name, error in [
        ("look", "DrainTimeout"),
        ("own", "DrainTimeout"),
        ("stalled", "Stalled"),
        ("check", "Stalled"),
    ]:
        assert process.value(name).startswith(f"{error}Error(")
        assert '"stuck"' in process.value(name)
    assert float(process.value("waited")) >= 0.35


def test_pending_work_is_advice_and_the_capture_is_kept(launch, python):
    process = launch.run(python("captures", "capture_with_work_pending"))
    assert process.value("capture").startswith("DrainTimeoutError(")
    assert process.value("work").startswith("PendingWorkError(")
    assert process.value("kept") == "True"


def test_other_threads_run_during_a_drain(launch, python):
    process = launch.run(python("captures", "drain_lets_threads_run"))
    assert (process.value("pending"), process.value("finished")) == ("0", "1")


@pytest.mark.parametrize("call", ["drain", "capture", "notices"])
def test_ctrl_c_interrupts(launch, python, call):
    process = launch.run(python("captures", "interrupt", call))
    assert (process.value("raised"), process.value("open_captures")) == ("KeyboardInterrupt()", "0")


def test_ctrl_c_is_not_lost_in_a_drain_hook(launch, python):
    process = launch.run(python("captures", "interrupt_before_hook"))
    assert process.value("raised") == "{'KeyboardInterrupt'}"
    assert process.stderr == ""
