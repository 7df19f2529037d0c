import signal

import pytest


@pytest.mark.simulator_only
@pytest.mark.parametrize(
    "scenario",
    [
        "forked_workers",
        "launcher_forks_first",
        "signal_handlers before",
        "signal_handlers after",
        "sigwait SIGTERM",
        "sigwait SIGINT",
        "sigwait SIGUSR1",
        "broken_pipe",
        "lost_stderr closed",
        "lost_stderr broken",
        "other_gpu",
        "open_file_limit",
        "tight_address_space",
        "hundred_rounds",
        "second_copy",
    ],
)
def test_the_host_is_unharmed(launch, python, scenario):
    process = launch.run(python("guest", *scenario.split()), {"SIM_DEVICES": 4})
    assert process.code == 0
    assert "Traceback" not in process.stderr


@pytest.mark.simulator_only
@pytest.mark.parametrize("of", ["threads", "files"])
@pytest.mark.parametrize(("spare", "when"), [*((spare, "before") for spare in (0, 1, 3, 6, 10, 14)), (0, "after")])
def test_a_process_at_its_limit_runs_on(launch, python, of, spare, when):
    process = launch.run(python("guest", "at_the_limit", of, spare, when), {"TMPDIR": launch.folder})
    assert process.code == 0


@pytest.mark.parametrize("driver", ["running", pytest.param("shut_down", marks=pytest.mark.simulator_only)])
def test_exit_keeps_its_code(launch, python, machine, driver):
    for _ in range(1 if machine.is_gpu else 10):
        process = launch.run(python("guest", "exit_with_work_in_flight", driver))
        assert process.code == 7
        assert "Traceback" not in process.stderr


@pytest.mark.simulator_only
def test_the_hosts_crash_is_its_own(launch, python):
    process = launch.run(python("guest", "own_crash"))
    assert process.code == -signal.SIGSEGV
    assert "Fatal Python error: Segmentation fault" in process.stderr
    assert "goroutine" not in process.stderr


@pytest.mark.simulator_only
def test_settings_are_read_as_they_are_now(launch, python):
    process = launch.run(python("guest", "setting_made_after_start"))
    assert process.code == 75
    assert "COLLWATCH_TIMEOUT" in process.lines("timeout")[0]


@pytest.mark.simulator_only
def test_beside_a_second_go_library(launch, python, build):
    process = launch.run(python("guest", "second_go_library", build.file("stubs/libneighbour.so")))
    assert process.value("before") == process.value("after") == "1"
    assert process.code == 75
