"""Steps that the installation tests share."""

import subprocess
from pathlib import Path

CONSUMER = Path(__file__).parent / "consumer"
PROGRAMS = Path(__file__).parents[1] / "python/programs"


def shell(*command, **options):
    """Runs a build step in the caller's own environment, and returns its output."""
    words = [str(word) for word in command]
    result = subprocess.run(words, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert result.returncode == 0, f"{' '.join(words)}\n{result.stdout}"
    return result.stdout


def assert_consumer_works(launch, *command, env=None):
    process = launch.run(command, env)
    assert (process.code, process.value("groups"), process.value("drains")) == (75, "1", "1")
    assert "connect" in process.lines("timeout")[0]


def build_consumers(launch, folder, definition):
    shell("cmake", "-S", CONSUMER, "-B", folder, definition)
    shell("cmake", "--build", folder, "--parallel", 2)
    assert_consumer_works(launch, folder / "from_c")
    assert_consumer_works(launch, folder / "from_cpp")
