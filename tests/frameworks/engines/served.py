"""A server under test, real or a stand-in, and how its hang must be handed off."""

import json
from pathlib import Path
from typing import Any

import pytest
from support.build_tree import BuildTree
from support.job import Launcher
from support.process import PATIENCE, Process, eventually
from support.source import marked_line, places

PROGRAMS = Path(__file__).parent / "programs"
SLEEPS, RAISES = (marked_line(PROGRAMS / "planting.py", mark) for mark in ("sleeps", "raises"))


class Served:
    """`flags` are those of `collwatch run`, or None for a bare server."""

    def __init__(self, build: BuildTree, launch: Launcher, command: list[Any], flags: str | None, env: dict[str, Any]):
        self._build, self._launch = build, launch
        if flags is not None:
            command = [build.command, "run", "--on-verdict=cat >verdict.json", *flags.split(), "--", *command]
        self.process = launch.start(command, env)

    def collwatch(self, *words: str) -> Process:
        return self._launch.run([self._build.command, *words])

    def status(self) -> dict[str, Any]:
        return json.loads(self.collwatch("status", "--json").stdout)

    def pid_of(self, rank: int | None) -> int:
        (pid,) = (process["pid"] for process in self.status()["processes"] if process["rank"] == rank)
        return int(pid)

    def await_unhealthy(self) -> None:
        eventually(lambda: self.collwatch("health").code == 1, "health to fail", interval=0.3)

    def plant(self) -> None:
        (self._launch.folder / "plant").touch()

    def findings(self) -> list[str]:
        return [line for label in ("warning", "verdict", "timeout", "note") for line in self.process.lines(label)]

    def handed_off(self, timeout: float = PATIENCE) -> dict[str, Any]:
        """Returns the verdict that the hook got, once the server has ended with 75 and left no process."""
        assert self.process.wait(timeout).code == 75
        verdict = json.loads((self._launch.folder / "verdict.json").read_text())
        assert f"collwatch: verdict: {verdict['kind']}: {verdict['summary']}" in self.process.stderr
        eventually(lambda: not any(_lives(culprit["pid"]) for culprit in verdict["culprits"]), "the culprit to end", 10)
        return verdict


def _lives(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def assert_names(verdict: dict[str, Any], rank: int | None, fault: str) -> None:
    """The rank of an engine's core is None."""
    __tracebackhide__ = True
    if [culprit["rank"] for culprit in verdict["culprits"]] != [rank]:
        pytest.fail(f"the verdict does not name {rank} alone: {verdict['summary']}")
    if fault in ("sleep", "load"):
        assert SLEEPS in places(verdict["culprits"][0]["stack"])
        assert "loader" not in " ".join(verdict["advice"])
    elif fault == "raise":
        assert "raised MemoryError at " in verdict["summary"] and RAISES in verdict["summary"]
        assert "words of a request" not in json.dumps(verdict)
    elif fault == "spin" and verdict.get("kernels"):
        assert "endless_kernel" in verdict["summary"]
    elif fault in ("stop", "kill", "assert"):
        assert verdict["kind"] == {"stop": "silent", "kill": "dead", "assert": "device_fault"}[fault]
