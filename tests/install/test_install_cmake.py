import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from installing import CONSUMER, assert_consumer_works, build_consumers, shell
from support.build_tree import REPO

pytestmark = pytest.mark.simulator_only


def test_find_package(launch, prefix, tmp_path):
    build_consumers(launch, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.mark.release
def test_add_subdirectory(launch, tmp_path):
    build_consumers(launch, tmp_path / "build", f"-DCOLLWATCH_SOURCE={REPO}")
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build/CMakeCache.txt").read_text()


def test_pkg_config_and_the_soname(launch, prefix, tmp_path):
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(shell("pkg-config", "--cflags", "--libs", "collwatch", env=env))
    libdir = shell("pkg-config", "--variable=libdir", "collwatch", env=env).strip()
    shell("cc", CONSUMER / "main.c", *flags, f"-Wl,-rpath,{libdir}", "-o", tmp_path / "main")
    assert "[libcollwatch.so.1]" in shell("readelf", "--dynamic", tmp_path / "main")
    assert_consumer_works(launch, tmp_path / "main")


def test_the_moved_command_finds_its_own_files(launch, prefix):
    code = "import collwatch, os; print(collwatch.prefix(), os.environ['NCCL_PROFILER_PLUGIN'], sep='\\n')"
    package_prefix, plugin = launch.run(
        [prefix / "bin/collwatch", "run", "--", sys.executable, "-c", code]
    ).stdout.split()
    assert prefix.samefile(package_prefix)
    assert (prefix / "lib/libcollwatch.so.1").samefile(plugin)


@pytest.mark.parametrize("release", sorted((Path(__file__).parent / "released").glob("*")), ids=lambda path: path.name)
def test_a_program_built_against_a_released_header(launch, prefix, tmp_path, release):
    shell("cc", CONSUMER / "main.c", "-I", release, "-L", prefix / "lib", "-lcollwatch", "-o", tmp_path / "main")
    assert_consumer_works(launch, tmp_path / "main", env={"LD_LIBRARY_PATH": prefix / "lib"})
    declared = set(re.findall(r"^\w[\w *]* (collwatch\w+)\(", (release / "collwatch.h").read_text(), re.MULTILINE))
    exported = shell("nm", "--dynamic", "--defined-only", prefix / "lib/libcollwatch.so.1")
    assert len(declared) > 20
    assert declared <= set(re.findall(r" T (\w+)", exported))
