"""Running the scenario program, and judging how its ranks end."""

import json
import re
import signal
from dataclasses import dataclass

import pytest
from support.build_tree import BuildTree
from support.job import Launcher

TIMEOUT = 2.0
ENDED_BY_COLLWATCH = 75
# Tests set warn to a second or so, and their ranks really do rest for longer than that.
QUIET = re.compile(r"warning: unknown: no stall is seen, but .* finished nothing for far longer")
FINDINGS = ("warning", "timeout", "device fault", "NCCL error", "verdict")

# How late a busy test machine may be. The benchmarks hold the real limits.
SLACK = 3.0

simulated = pytest.mark.simulator_only


def variants(names, on_gpu, *others):
    """Parametrizes a test. GPU time is scarce, so only the variants in `on_gpu` also run there."""
    rest = [pytest.param(*(row if isinstance(row, tuple) else (row,)), marks=simulated) for row in others]
    return pytest.mark.parametrize(names, [*on_gpu, *rest])


WAYS = ["api", "plugin", "preload"]
every_way = variants("way", WAYS)
preload_on_gpu = variants("way", ["preload"], "api", "plugin")
api_on_gpu = variants("way", ["api"], "plugin", "preload")


def needs_nccl(machine, version, feature):
    if machine.nccl < version:
        pytest.skip(f"{feature} needs NCCL {version[0]}.{version[1]}")


def way_in(build, way, timeout=TIMEOUT):
    """The variables for the "api", the "plugin" or the "preload", or "bare"."""
    loading = {"plugin": {"NCCL_PROFILER_PLUGIN": build.library}, "preload": {"LD_PRELOAD": build.preload}}
    return {"SCENARIO_WAY": way, "SCENARIO_TIMEOUT_MS": round(timeout * 1000), **loading.get(way, {})}


@dataclass
class Scenarios:
    build: BuildTree
    launch: Launcher

    def __call__(self, command, ranks=1, way="api", timeout=TIMEOUT, env=None, rank_env=None):
        """Starts "NAME [ARGUMENT]"."""
        if way == "plugin":
            needs_nccl(self.launch.machine, (2, 28), "the plugin")
        words = [self.build.program("scenario"), *command.split()]
        return self.launch(words, ranks, way_in(self.build, way, timeout) | (env or {}), rank_env)

    def collwatch(self, *words, env=None):
        return self.launch.run([self.build.command, *words], env)

    def status(self):
        return json.loads(self.collwatch("status", "--json").stdout)

    def run(self, command, *flags, ranks=1, env=None):
        """Starts each rank under `collwatch run`."""
        words = [self.build.command, "run", *flags, "--", self.build.program("scenario"), *command.split()]
        return self.launch(words, ranks, {"SCENARIO_WAY": "bare"} | (env or {}))

    def diagnose(self):
        return json.loads(self.collwatch("diagnose", self.launch.records, "--json").stdout)

    def blamed(self):
        """The kind and the culprits' ranks of the verdict from the records."""
        verdict = self.diagnose()
        return verdict["kind"], [culprit["rank"] for culprit in verdict["culprits"]]

    def suspected(self):
        """The ranks that the same verdict names in any way."""
        verdict = self.diagnose()
        return [rank["rank"] for rank in verdict["culprits"] + verdict.get("suspects", [])]


def unless_the_driver_crashes(start, tries=3):
    """For controls only: the real driver now and then crashes on a poll that breaks a capture."""
    for _ in range(tries):
        job = start().wait()
        if -signal.SIGSEGV not in job.codes:
            break
    return job


def assert_clean(job, tolerating=()):
    """Every rank exits by itself with 0, and collwatch finds nothing but lines that start as those tolerated do."""
    assert "verdict" not in tolerating, "say which verdict"
    assert job.wait().codes == [0] * len(job)
    found = [f"{label}: {line}" for label in FINDINGS for line in job.lines(label)]
    assert [line for line in found if not line.startswith(tuple(tolerating)) and not QUIET.match(line)] == []


def assert_ended(job):
    """collwatch ends every rank, and releases none on the way."""
    assert [process.wait().code for process in job] == [ENDED_BY_COLLWATCH] * len(job)
    assert not any("released=" in process.stdout for process in job)


def printed_verdicts(stderr):
    """The kind and the culprits' ranks of every verdict that was printed whole."""
    return [
        (text.split(":")[0], [int(rank) for rank in re.findall(r"culprit: +rank (\d+)", text)])
        for text in re.findall(r": verdict: (.*(?:\n  .*)+)", stderr)
    ]


def lateness(process, timeout=TIMEOUT):
    """Seconds from the deadline of the process's stuck work until it was gone."""
    return round(process.wait().exited_at - float(process.value("stuck_at")) - timeout, 3)


def assert_timed_out(process, *words, timeout=TIMEOUT):
    """The process ends at its deadline, having printed a timeout line with all the words."""
    assert process.wait().code == ENDED_BY_COLLWATCH
    assert -0.1 < lateness(process, timeout) < SLACK
    assert any(all(word in line for word in words) for line in process.lines("timeout"))
