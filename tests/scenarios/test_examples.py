"""The examples run, and the manual quotes them word for word."""

import re
import textwrap

import pytest
from support.build_tree import REPO
from support.scenario import assert_clean, simulated


def test_the_c_example(build, launch):
    job = launch([build.program("example_c")])
    assert_clean(job)
    assert job.stdout == "watched 11 collectives\n"


def test_the_cpp_example(build, launch):
    job = launch([build.program("example_cpp")], ranks=2)
    assert_clean(job)
    assert job.stdout == "the sum is 2\n" * 2


def test_the_demo_loses_captures_keeps_them_and_catches_a_hang(build, launch, machine, figure):
    demo = launch.run([REPO / "examples/demo.sh", build.root])
    assert demo.code == 0
    assert ("SIMULATOR" in demo.stdout) != machine.is_gpu
    without_hook, with_hook = map(int, re.findall(r"lost (\d+) of 200", demo.stdout))
    figure("captures lost of 200, without and with the hook", (without_hook, with_hook))
    assert without_hook > 0
    assert with_hook == 0
    assert re.search(r'timeout: .*graph "step", replay 10', demo.stdout)
    assert re.search(r"verdict: absent: rank 1\b", demo.stdout)
    line = re.search(r"stack: +rank 1\n +\S*main.cpp:(\d+) in loadBatch", demo.stdout)[1]
    assert "does not answer" in (REPO / "examples/framework/main.cpp").read_text().splitlines()[int(line) - 1]


@simulated
@pytest.mark.parametrize("page", ["forks.md", "c-and-cpp.md"])
def test_all_code_in_the_manual_is_an_excerpt_of_an_example(page):
    blocks = re.findall(r"([^\n]*)\n```(?:c|cpp)\n(.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for marker, code in blocks:
        source = (REPO / re.fullmatch(r"<!-- (\S+) -->", marker).group(1)).read_text()
        assert any("\n" + textwrap.indent(code, " " * depth) in source for depth in (0, 2, 4)), code
