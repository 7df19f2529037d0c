import platform
import re
import shutil
import signal
import sys

import pytest
from installing import PROGRAMS, build_consumers, shell
from support.build_tree import REPO

SIMULATED, RELEASE = pytest.mark.simulator_only, pytest.mark.release


@pytest.fixture(scope="session")
def wheel(build, tmp_path_factory):
    if shutil.which("go"):
        folder = tmp_path_factory.mktemp("dist")
        shell(REPO / "build.sh", "wheel", platform.machine(), folder)
    else:
        folder = build.root / "dist"
        if not folder.exists():
            pytest.skip(f"no Go here: copy a wheel from ./build.sh wheel into {folder}")
    (path,) = folder.glob("*.whl")
    return path


def install(folder, *arguments):
    shell(sys.executable, "-m", "venv", "--without-pip", folder)
    shell(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *arguments)
    return folder / "bin"


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("venv"), "--no-index", "--no-deps", wheel)


def prefix_of(launch, folder):
    return launch.run([folder / "python", "-c", "import collwatch; print(collwatch.prefix())"]).stdout.strip()


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("clone", marks=SIMULATED),
        pytest.param("git", marks=[SIMULATED, RELEASE]),
        pytest.param("wheel", marks=RELEASE),
    ],
)
def test_the_main_job_runs_outside_the_checkout(launch, request, tmp_path, source):
    if source == "wheel":
        folder = request.getfixturevalue("from_wheel")
    else:
        clone = request.getfixturevalue("clone")
        folder = install(tmp_path / "venv", clone if source == "clone" else f"git+{clone.as_uri()}")
    python = folder / "python"
    launch.env.update(PATH=folder, PYTHONPATH=None)
    assert prefix_of(launch, folder).startswith(str(folder.parent))

    captures = launch([python, PROGRAMS / "captures.py", "capture_beside_poller", 20, "hook"], ranks=2).wait()
    assert [rank.value("lost") for rank in captures] == ["0", "0"]

    engine = [folder / "collwatch", "run", "--timeout=5", "--", python, PROGRAMS / "engine.py", "skip_replay"]
    job = launch(engine, ranks=2).wait()
    assert job.codes == [75, 75]
    assert "replay 3" in job[0].lines("timeout")[0]
    # Only the wheel is installed without its dependency.
    assert ("pip install py-spy" if source == "wheel" else "engine.py:") in job[0].stderr.split("stack:")[1]
    assert "GPU-" in job[0].stderr


@SIMULATED
@RELEASE
def test_the_wheel_serves_every_python_on_an_old_glibc(launch, wheel, from_wheel):
    assert re.search(rf"-py3-none-.*manylinux_2_17_{platform.machine()}", wheel.name)
    assert launch.run([from_wheel / "collwatch", "--version"]).stdout.split()[-1] == wheel.name.split("-")[1]
    for name in ("bin/collwatch", "lib/libcollwatch.so.1", "lib/libcollwatch-go.so.1", "lib/collwatch-helper"):
        needs = shell("readelf", "--version-info", f"{prefix_of(launch, from_wheel)}/{name}")
        assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 17


@SIMULATED
@RELEASE
def test_cmake_finds_the_wheels_headers_and_library(launch, from_wheel, tmp_path):
    build_consumers(launch, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix_of(launch, from_wheel)}")


@SIMULATED
@RELEASE
def test_the_wheels_command_leaves_signals_as_they_were(launch, from_wheel):
    process = launch.run([from_wheel / "collwatch", "run", "--", "grep", "SigIgn", "/proc/self/status"])
    assert not int(process.stdout.split()[1], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)
