"""collwatch selftest."""

import re
import shutil
import sys

import pytest


@pytest.fixture
def selftest(build, launch):
    return lambda *flags, **env: launch.run([build.command, "selftest", *flags], env, timeout=400)


@pytest.fixture
def driver_alone(build, tmp_path):
    """A library path on which the system's NCCL, if there is one, is hidden."""
    folder = tmp_path / "driver"
    folder.mkdir()
    shutil.copy(build.simulator / "libcuda.so.1", folder)
    (folder / "libnccl.so.2").touch()
    return folder


def assert_both_caught(process):
    assert process.code == 0
    assert re.findall(r"^(\w+) hang: caught", process.stdout, re.MULTILINE) == ["eager", "replay"]
    assert re.search(r"timeout: .*replay 4", process.stdout)


def test_catches_both_hangs(selftest, machine, launch):
    process = selftest(COLLWATCH_DISABLE="1", COLLWATCH_ACTION="report")
    assert_both_caught(process)
    assert ("simulated" in process.stdout) != machine.is_gpu
    assert not launch.store.exists()


@pytest.mark.simulator_only
def test_one_gpu_is_enough_and_no_tool_is_needed(selftest):
    process = selftest("--timeout", "2", SIM_DEVICES=1, PATH="")
    assert_both_caught(process)
    assert "shared by two ranks" in process.stdout


@pytest.mark.simulator_only
def test_finds_the_nccl_of_the_active_python(selftest, build, driver_alone, tmp_path):
    packaged = tmp_path / "site/nvidia/nccl/lib"
    packaged.mkdir(parents=True)
    shutil.copy(build.simulator / "libnccl.so.2", packaged)
    (driver_alone / "python3").symlink_to(sys.executable)
    process = selftest("--timeout", "2", LD_LIBRARY_PATH=driver_alone, PYTHONPATH=tmp_path / "site", PATH=driver_alone)
    assert_both_caught(process)
    assert str(packaged) in process.stdout


@pytest.mark.simulator_only
def test_a_hang_that_comes_too_early_is_no_success(selftest, build):
    process = selftest("--timeout", "1", "--nccl", build.simulator, SIM_STALL_AFTER=1)
    assert process.code == 1
    assert process.stdout.count("NOT CAUGHT: the ranks ended before it was planted") == 2


@pytest.mark.simulator_only
def test_an_nccl_that_has_no_plugin_will_do(selftest):
    assert_both_caught(selftest("--timeout", "2", SIM_NCCL_VERSION=21801))


@pytest.mark.simulator_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("missing", "timeout", "cause"),
    [
        ("libcollwatch-go.so.1", 0.1, "collwatch did not end rank 0"),
        ("libcollwatch-preload.so", 2, "the preload did not"),
    ],
)
def test_an_installation_that_lacks_a_library_is_no_success(build, launch, tmp_path, missing, timeout, cause):
    (tmp_path / "bin").mkdir()
    shutil.copytree(build.library.parent, tmp_path / "lib", symlinks=True, ignore=shutil.ignore_patterns(missing))
    process = launch.run([shutil.copy(build.command, tmp_path / "bin"), "selftest", "--timeout", timeout])
    assert process.code == 1
    assert process.stdout.count(f"NOT CAUGHT: {cause}") == 2


@pytest.mark.simulator_only
@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        ([], {"SIM_DEVICES": 0}, "no GPU to test on"),
        ([], {"SIM_NCCL_VERSION": 21701, "PATH": ""}, "2.17.1"),
        (["--nccl", "/no/such/file"], {}, "/no/such/file"),
        (["--timeout", "off"], {}, "--timeout"),
        (["--timeout", "soon"], {}, "--timeout"),
    ],
)
def test_says_why_it_cannot_test(selftest, flags, env, cause):
    process = selftest(*flags, **env)
    assert (process.code, process.stdout) == (2, "")
    assert cause in process.stderr


@pytest.mark.simulator_only
def test_says_when_there_is_no_nccl(selftest, driver_alone):
    process = selftest(LD_LIBRARY_PATH=driver_alone, PATH="")
    assert process.code == 2
    assert "no NCCL to test with" in process.stderr
