"""`collwatch inspect` on a real job, beside the report of that job's own RAS."""

import json
import socket

from support.build_tree import BuildTree
from support.job import Launcher, free_port
from support.source import places


class Inspector:
    """The job is to be started with `env`, which gives its RAS a port of its own."""

    def __init__(self, build: BuildTree, launch: Launcher):
        self._command, self._launch, self._port = build.command, launch, free_port()
        self.env = {"NCCL_RAS_ENABLE": 1, "NCCL_RAS_ADDR": f"127.0.0.1:{self._port}"}

    def verdict(self, pid: int) -> dict:
        done = self._launch.run([self._command, "inspect", "--json", pid], timeout=15)
        assert done.code == 0
        return json.loads(done.stdout)

    def verdict_of_ras_alone(self) -> dict:
        with socket.create_connection(("127.0.0.1", self._port), timeout=15) as ras:
            ras.sendall(b"verbose status\n")
            (self._launch.folder / "ras.txt").write_bytes(ras.makefile("rb").read())
        return json.loads(self._launch.run([self._command, "diagnose", "--json", "ras.txt"]).stdout)


def first_named(verdict: dict) -> tuple[int | None, list[str]]:
    """The rank to look at, and the lines of its stack."""
    assert len(verdict["culprits"]) <= 1
    first, *_ = verdict["culprits"] or verdict["suspects"]
    return first["rank"], places(first["stack"])
