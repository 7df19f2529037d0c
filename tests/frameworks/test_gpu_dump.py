"""Nothing is done for a dump until the exit, so CUDA's tools and its errors work as in a bare run."""

import re
import shutil
import sys

import pytest
from engines.served import PROGRAMS

pytestmark = pytest.mark.gpu_only

WORK = [sys.executable, PROGRAMS / "beside_tools.py"]


@pytest.fixture
def bare_and_watched(build, launch):
    """Runs a command both ways, and checks that both succeed with the same values. `around` comes first in each."""

    def run(command, around=()):
        ways = (), (build.command, "run", "--gpu-dump", "--")
        bare, watched = (launch.run([*around, *way, *command]) for way in ways)
        assert (bare.code, watched.code) == (0, 0)
        values = [re.findall(r"^(?:sum|kernels|error)=.*", run.stdout, re.MULTILINE) for run in (bare, watched)]
        assert values[0] and values[0] == values[1]
        return bare, watched

    return run


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def test_a_device_assert_is_still_the_programs_to_report(bare_and_watched):
    _, watched = bare_and_watched([*WORK, "asserts"])
    assert "device-side assert" in watched.value("error")


def test_pytorchs_profiler_sees_the_same_kernels(bare_and_watched):
    _, watched = bare_and_watched([*WORK, "profiles"])
    assert "elementwise" in watched.value("kernels")


def test_nsight_compute_reads_its_counters(bare_and_watched):
    """One test, since the counters serve one profiler at a time."""
    ncu = [tool("ncu"), "--clock-control=none", "--metrics=smsp__inst_executed.sum"]
    runs = [*bare_and_watched([*ncu, *WORK, "sums"]), *bare_and_watched([*WORK, "sums"], ncu)]
    counts = {run.stdout.count("smsp__inst_executed.sum") for run in runs}
    assert len(counts) == 1 and counts != {0}


@pytest.mark.parametrize("outside", [False, True])
def test_compute_sanitizer_checks_the_program(bare_and_watched, outside):
    sanitizer = [tool("compute-sanitizer")]
    runs = bare_and_watched([*WORK, "sums"], sanitizer) if outside else bare_and_watched([*sanitizer, *WORK, "sums"])
    assert all("ERROR SUMMARY: 0 errors" in run.stdout for run in runs)
