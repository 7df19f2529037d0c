"""Cross-builds everything for aarch64, and runs a part of the scenarios on it under qemu."""

import os
import shlex
import shutil
import sys

import pytest
from installing import shell
from support.build_tree import REPO

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
SCENARIOS = (
    "drain_waits_for_another",
    "drain_gives_up",
    "capturing_advises",
    "a_skipped_replay_is_seen",
    "replayed_and_eager",
    "a_graph_without_nccl",
    "a_graph_is_watched_whole",
    "abort_releases_the_program",
    "abort_makes_an_unmodified",
    "a_panic",
    "another_preload",
    "calls_from_c",
    "cpp_owners",
)

pytestmark = [
    pytest.mark.simulator_only,
    pytest.mark.release,
    pytest.mark.skipif(not all(map(shutil.which, (COMPILER, EMULATOR))), reason=f"needs {COMPILER} and {EMULATOR}"),
]


def emulate(program):
    """Puts a script in the program's place, so that tests start it as they would a native one."""
    real = program.rename(program.with_suffix(".aarch64"))
    program.write_text(f'#!/bin/sh\nexec {EMULATOR} -L /usr/aarch64-linux-gnu {shlex.quote(str(real))} "$@"\n')
    program.chmod(0o755)


def test_scenarios_under_emulation(tmp_path, figure):
    toolchain = f"-DCMAKE_TOOLCHAIN_FILE={REPO}/cmake/aarch64-linux-gnu.cmake"
    shell("cmake", "-S", REPO, "-B", tmp_path, toolchain, "-DCOLLWATCH_BUILD_TESTS=ON")
    targets = (
        "collwatch_command",
        "collwatch_faulty",
        "collwatch_faulty_go",
        "collwatch_helper",
        "collwatch_preload",
        "scenario",
        "contract",
        "tracer",
        "sharing_layer",
    )
    shell("cmake", "--build", tmp_path, "--parallel", os.cpu_count(), "--target", *targets)
    assert "AArch64" in shell("readelf", "--file-header", tmp_path / "lib/libcollwatch-go.so.1")
    for program in list((tmp_path / "bin").iterdir()):
        emulate(program)
    chosen = " or ".join(f"test_{name}" for name in SCENARIOS)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/scenarios", "-k", chosen]
    output = shell(*command, cwd=REPO, env=os.environ | {"COLLWATCH_BUILD_DIR": str(tmp_path)})
    figure("under qemu", output.splitlines()[-1])
