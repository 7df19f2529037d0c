import subprocess
import sys

import pytest

pytestmark = pytest.mark.simulator_only


@pytest.mark.parametrize(
    "scenario",
    [
        "import_is_light",
        "init_is_counted",
        "brackets_close_on_exceptions",
        "bad_input",
        "bad_setting",
        "action_in_force",
        "disabled",
        "drain_hooks",
        "release_hooks_run_together",
        "notices_tell_a_stall",
        "phase_puts_off_the_timeout",
        "phase_needs_nothing",
        "adapter_is_an_attribute",
    ],
)
def test_api(launch, python, scenario):
    process = launch.run(python("api", scenario))
    assert process.code == 0
    assert "Traceback" not in process.stderr


def test_a_later_init_adds_its_timeout_and_notes_the_rest(launch, python):
    process = launch.run(python("api", "late_init"))
    assert process.code == 75
    assert "come too late: action, job" in process.lines("note")[0]


def test_a_misspelt_variable_is_noted_once(launch, python, build):
    for wrapper in [], [build.command, "run", "--"]:
        process = launch.run([*wrapper, *python("api", "init_is_counted")], {"COLLWATCH_TIMOUT": 5})
        [note] = [line for line in process.lines("note") if "COLLWATCH_TIMOUT" in line]
        assert "COLLWATCH_TIMEOUT" in note


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "No such file"),
        ("int unrelated;", "collwatchGetVersion"),
        ("int collwatchGetVersion(void) { return 20300; }", "is version 2.3"),
    ],
)
def test_a_wrong_library_is_refused(launch, python, tmp_path, source, cause):
    library = tmp_path / "libother.so"
    if source:
        subprocess.run(["cc", "-shared", "-xc", "-", "-o", library], input=source, text=True, check=True)
    process = launch.run([sys.executable, "-c", "import collwatch; collwatch.init()"], {"COLLWATCH_LIBRARY": library})
    assert process.code == 1
    assert str(library) in process.stderr
    assert cause in process.stderr
