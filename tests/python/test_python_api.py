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
    ],
)
def test_api(launch, python, scenario):
    process = launch.run(python("api", scenario))
    assert process.code == 0
    assert "Traceback" not in process.stderr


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
