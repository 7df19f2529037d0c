import sys
from pathlib import Path

import pytest


@pytest.fixture
def python(build, launch):
    """python(program, scenario, ...) is a command that can import the built package."""
    launch.env["PYTHONPATH"] = build.file("lib/collwatch/python")
    return lambda program, *arguments: [sys.executable, Path(__file__).parent / f"programs/{program}.py", *arguments]
