import re
import sys

import pytest
from support.build_tree import REPO

EXAMPLES = REPO / "examples/python"


def test_brackets(launch, python):
    process = launch.run([sys.executable, EXAMPLES / "brackets.py"])
    assert (process.code, process.value("graphs"), process.stderr) == (0, "1", "")


@pytest.mark.simulator_only
def test_the_manual_shows_only_code_that_is_run():
    sources = [path.read_text() for path in EXAMPLES.glob("*.py")]
    blocks = re.findall(r"```python\n(.*?)```", (REPO / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert any(block in source for source in sources), block
