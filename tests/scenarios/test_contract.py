"""Bad input and limits from plain C, and what the C++ header adds."""

import pytest
from support.scenario import assert_clean, simulated

pytestmark = simulated
INVALID_SETTING = "4"


@pytest.mark.parametrize(
    "case",
    [
        "before_init",
        "counted_init",
        "null_pointers",
        "wrong_sizes",
        "wrong_values",
        "bad_handles",
        "unbalanced",
        "limit_of_groups",
        "limit_of_batch",
        "limit_of_open_work",
    ],
)
def test_calls_from_c_get_the_promised_status(build, launch, case):
    assert_clean(launch([build.program("contract"), case]))


def test_work_is_watched_in_the_context_of_its_stream(scenario):
    assert_clean(scenario("streams_of_several_gpus", env={"SIM_DEVICES": 3}))


def test_work_in_flight_past_the_limit_is_refused(scenario):
    assert_clean(scenario("limit_of_work_in_flight"))


@pytest.mark.parametrize("value", ["1", "'Yes'\r\n", "\n\u00a0TRUE\u00a0", '" on "'])
def test_disabled_calls_succeed_and_do_nothing(build, launch, value):
    assert_clean(launch([build.program("contract"), "disabled"], env={"COLLWATCH_DISABLE": value}))
    assert not launch.records.exists()


@pytest.mark.parametrize(
    "name, value",
    [
        ("COLLWATCH_TIMEOUT", "soon"),
        ("COLLWATCH_WARN", "-5s"),
        ("COLLWATCH_ACTION", "explode"),
        ("COLLWATCH_EXACT", "maybe"),
        ("COLLWATCH_DISABLE", "maybe"),
        ("COLLWATCH_ABORT_GRACE", "1 fortnight"),
        ("COLLWATCH_RANK", "first"),
    ],
)
def test_an_unreadable_setting_is_named(build, launch, name, value):
    process = launch.run([build.program("without_driver")], {name: value})
    assert process.value("status") == INVALID_SETTING
    assert name in process.value("message")
    assert value in process.value("message")


def test_a_missing_driver_is_named(build, launch):
    assert_clean(launch([build.program("without_driver"), "libcuda"], env={"LD_LIBRARY_PATH": None}))


def test_a_missing_symbol_is_named(build, launch):
    old_driver = {"LD_PRELOAD": build.file("sim/without-cuEventQuery/libcuda.so.1")}
    assert_clean(launch([build.program("without_driver"), "cuEventQuery"], env=old_driver))


@pytest.mark.parametrize(
    "name", ["close_once_after_moves", "cancel_on_unwinding", "survive_hook_that_unregisters", "throw_errors"]
)
def test_cpp_owners(scenario, name):
    assert_clean(scenario(f"owners_{name}"))


def test_cpp_hooks_let_no_exception_cross(scenario):
    job = scenario("owners_contain_hook_exceptions")
    assert_clean(job)
    assert "a drain hook threw: list is corrupt" in job.lines("note")


def test_cpp_refuses_a_library_of_another_version(scenario, build):
    assert_clean(scenario("owners_refuse_other_version", env={"LD_PRELOAD": build.file("stubs/libother_version.so")}))
