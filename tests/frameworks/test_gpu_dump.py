"""--gpu-dump prepares the driver for a dump, which must leave CUDA's tools working."""

import os
import re
import shutil
import sys

import pytest
from engines.served import PROGRAMS

pytestmark = pytest.mark.gpu_only

WORK = [sys.executable, PROGRAMS / "beside_tools.py"]


@pytest.fixture
def bare_and_armed(build, launch, tmp_path):
    """Runs a command both ways, and checks that both succeed with the same values. `around` comes first in each."""

    def run(command, around=(), temporary=tmp_path):
        bare, armed = (
            launch.run([*around, *way, *command], {"TMPDIR": temporary})
            for way in ((), (build.command, "run", "--gpu-dump", "--"))
        )
        assert (bare.code, armed.code) == (0, 0)
        values = [re.findall(r"^(?:sum|kernels)=.*", process.stdout, re.MULTILINE) for process in (bare, armed)]
        assert values[0] and values[0] == values[1]
        assert list(tmp_path.glob("collwatch-gpu-*")) == []
        return bare, armed

    return run


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def test_pytorchs_profiler_sees_the_same_kernels(bare_and_armed):
    _, armed = bare_and_armed([*WORK, "profiles"])
    assert (armed.value("armed"), "elementwise" in armed.value("kernels")) == ("True", True)


def test_nsight_compute_reads_its_counters(bare_and_armed):
    """One test, since the counters serve one profiler at a time."""
    ncu = [tool("ncu"), "--clock-control=none", "--metrics=smsp__inst_executed.sum"]
    runs = [*bare_and_armed([*ncu, *WORK, "sums"]), *bare_and_armed([*WORK, "sums"], ncu)]
    counts = {run.stdout.count("smsp__inst_executed.sum") for run in runs}
    assert len(counts) == 1 and counts != {0}


@pytest.mark.parametrize("outside", [False, True])
def test_compute_sanitizer_checks_the_program(bare_and_armed, outside):
    sanitizer = [tool("compute-sanitizer")]
    runs = bare_and_armed([*WORK, "sums"], sanitizer) if outside else bare_and_armed([*sanitizer, *WORK, "sums"])
    assert all("ERROR SUMMARY: 0 errors" in run.stdout for run in runs)


@pytest.mark.parametrize("options", ["size=4k", "nr_inodes=2", "ro"])
def test_a_temporary_folder_with_no_room_stops_nothing(bare_and_armed, tmp_path, options):
    if os.geteuid() != 0:
        pytest.skip("needs root, to mount a small disk")
    (disk := tmp_path / "disk").mkdir()
    fill = f'mount -t tmpfs -o {options} none {disk} && (head -c 8192 /dev/zero >{disk}/fill; exec "$@")'
    bare_and_armed([*WORK, "sums"], ["unshare", "--mount", "sh", "-c", fill, "sh"], disk)


def test_a_host_that_lacks_the_temporary_folder_stops_nothing(bare_and_armed, tmp_path):
    bare_and_armed([*WORK, "sums"], temporary=tmp_path / "missing")
