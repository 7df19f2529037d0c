"""A framework's own timeout comes first, and the hand-off is the same."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from support.process import eventually
from support.scenario import printed_verdicts

pytestmark = pytest.mark.simulator_only

FRAMEWORK = Path(__file__).parent / "programs/framework.py"
HOOK = "--on-verdict=cat >> hook.json"


@pytest.fixture
def framework(launch, build, tmp_path):
    def start(fault, *flags, ranks=3):
        command = [build.command, "run", *flags, "--", sys.executable, FRAMEWORK, "launch", ranks, fault]
        return launch.start(command, {"RENDEZVOUS_DIR": tmp_path, "TMPDIR": tmp_path, "LOCAL_RANK": 0})

    return start


def stalled(process, folder, waiting=2):
    """Returns the workers' pids once those that wait have left their verdict."""
    process.wait_for("verdict: absent")
    eventually(lambda: len(list(folder.glob("collwatch-run-*/standing/*.json"))) == waiting, "the standing verdicts")
    return [int(pid) for pid in process.value("workers").split()]


def give_up(process, folder, code):
    (folder / "draft").write_text(str(code))
    (folder / "draft").rename(folder / "give-up")
    return process.wait().code


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


@pytest.mark.parametrize(("code", "flags"), [(1, []), (-signal.SIGTERM, []), (0, ["--serving"])])
def test_a_command_that_ends_under_a_verdict_is_handed_off(framework, tmp_path, code, flags):
    process = framework("hangs", "--warn=1", HOOK, *flags)
    workers = stalled(process, tmp_path)
    if code == 0:
        os.kill(workers[2], signal.SIGSTOP)
    assert give_up(process, tmp_path, code) == 75
    closing = process.stderr.split("collwatch: ended: the command ")[1]
    assert printed_verdicts(closing) == [("absent", [2])]
    assert [culprit["rank"] for culprit in json.loads((tmp_path / "hook.json").read_text())["culprits"]] == [2]
    assert not any(map(is_running, workers))


@pytest.mark.parametrize("code", [0, 3])
def test_any_other_code_is_the_commands_own(framework, tmp_path, code):
    process = framework("hangs", "--warn=1", HOOK)
    workers = stalled(process, tmp_path)
    assert give_up(process, tmp_path, code) == code
    assert process.lines("ended") == []
    assert is_running(workers[2])


@pytest.mark.parametrize("work", ["writes", "computes", "enters_a_phase"])
def test_a_rank_with_work_in_hand_is_left_to_finish(framework, tmp_path, work):
    process = framework(work, "--warn=1")
    workers = stalled(process, tmp_path)
    if work == "enters_a_phase":
        (tmp_path / "phase").touch()
        process.wait_for("in_phase")
    assert give_up(process, tmp_path, 1) == 75
    assert list(map(is_running, workers)) == [False, False, True]


def test_a_stall_that_has_cleared_is_not_handed_off(framework, tmp_path):
    process = framework("is_late", "--warn=1", HOOK)
    stalled(process, tmp_path)
    (tmp_path / "go").touch()
    assert process.wait().code == 1
    assert process.lines("ended") == []
    assert not (tmp_path / "hook.json").exists()


def test_sixteen_ranks_fill_one_screen_beside_a_progress_bar(framework, figure):
    process = framework("draws", "--warn=4", "--timeout=9", ranks=16)
    assert process.wait().code == 75
    lines = re.findall(r"^collwatch(?: \[.*?\])?: ([\w ]+): ", process.stderr, re.MULTILINE)
    figure("lines", len(lines))
    assert len(lines) <= 12
    assert {"watching", "warning", "verdict", "ended"} <= set(lines)
    assert printed_verdicts(process.stderr)[-1] == ("absent", [15])
    assert "|\ncollwatch" in process.stderr
