"""collwatch run: every signal reaches the command once, however it was sent."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.process import eventually

# Real-time signals queue, so a second delivery cannot hide behind the first.
QUEUED = signal.SIGRTMIN + 3
FENCE = signal.SIGRTMIN + 9

# Prints each signal that it takes, up to the fence.
COUNTER = f"""
import os, signal, sys
if "leave-group" in sys.argv:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(f"pid={{os.getpid()}}", flush=True)
while (number := signal.sigwaitinfo(signal.valid_signals()).si_signo) != {FENCE}:
    print("got", number, flush=True)
"""


def received(text):
    return [int(number) for number in re.findall(r"got (\d+)", text)]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


def await_witness(pid):
    def names():
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        return [Path(f"/proc/{child}/comm").read_text().strip() for child in children.split()]

    eventually(lambda: "signal-witness" in names(), "the witness")


@pytest.fixture
def start(build, launch):
    def start(program, *arguments):
        process = launch.start([build.command, "run", "--", sys.executable, "-I", "-c", program, *arguments])
        process.wait_for(r"^pid=\d+\n")
        await_witness(process.pid)
        return process

    return start


def deliveries(process):
    process.wait_for("^got")
    process.signal(FENCE)
    assert process.wait().code == 0
    return received(process.stdout)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH", "ALRM", "TSTP", "queued"])
def test_signal_arrives_once(start, send, name):
    number = getattr(signal, f"SIG{name}", QUEUED)
    process = start(COUNTER)
    send(process.pid, number)
    assert deliveries(process) == [number]


def test_a_signal_sent_by_a_word_of_the_command_arrives_once(start):
    process = start(COUNTER, "train.py")
    children = " ".join(path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children"))
    for pid in [process.pid, *map(int, children.split())]:
        if b"train.py" in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, QUEUED)
    assert deliveries(process) == [QUEUED]


def test_group_signal_then_direct_signal(start):
    process = start(COUNTER)
    os.killpg(process.pid, QUEUED)
    process.signal(QUEUED + 1)
    process.wait_for(f"^got {QUEUED + 1}")
    process.signal(QUEUED)
    # The fence could overtake a signal that was sent just before it.
    eventually(lambda: len(received(process.stdout)) == 3, "the third signal")
    assert deliveries(process) == [QUEUED, QUEUED + 1, QUEUED]


def test_group_signal_follows_a_command_that_left_the_group(start):
    process = start(COUNTER, "leave-group")
    os.killpg(process.pid, QUEUED)
    assert deliveries(process) == [QUEUED]


def read_until(terminal, pattern):
    text = ""
    while not re.search(pattern, text):
        text += os.read(terminal, 4096).decode()
    return text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_ctrl_c_on_a_terminal_arrives_once(build, launch):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(build.command, ["collwatch", "run", "--", sys.executable, "-I", "-c", COUNTER], launch.env)
    read_until(terminal, r"pid=\d+")
    await_witness(pid)
    os.write(terminal, b"\x03")
    text = read_until(terminal, r"got \d+\s")
    os.kill(pid, FENCE)
    text += read_until(terminal, "nothing was watched")
    assert received(text) == [signal.SIGINT]
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_job_control_stops_and_continues_both(build, launch, send):
    command = [build.command, "run", "--", "sh", "-c", "echo $$; read line; exit 5"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # Its own group in this session, as a shell makes it.
    with subprocess.Popen(command, env=launch.env, preexec_fn=os.setpgrp, **pipes) as process:
        child = int(process.stdout.readline())
        await_witness(process.pid)
        try:
            send(process.pid, signal.SIGTSTP)
            eventually(lambda: state(process.pid) == state(child) == "T", "both to stop")
        finally:
            send(process.pid, signal.SIGCONT)
        process.stdin.close()
        assert process.wait(60) == 5


@pytest.mark.parametrize("name", ["TERM", "INT", "KILL", "SEGV", "ABRT", "PIPE", "USR1"])
def test_death_by_signal_passes_through(build, launch, name):
    number = getattr(signal, f"SIG{name}")
    shell = ["env", "--default-signal", "sh", "-c", f"ulimit -c 0; kill -{name} $$"]
    process = launch.run([build.command, "run", "--", *shell])
    assert process.code == -number
    assert "goroutine" not in process.stderr


def test_killing_collwatch_kills_the_command(start):
    process = start(COUNTER)
    process.signal(signal.SIGKILL)
    eventually(lambda: state(process.value("pid")) in ("gone", "Z"), "the command to die")


def test_ignores_masks_and_limits_are_inherited(build, launch):
    def prepare():
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGPIPE, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1, signal.SIGURG])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    def inherited(*prefix):
        command = [*prefix, "grep", "-hE", "^Sig(Blk|Ign)|open files", "/proc/self/status", "/proc/self/limits"]
        return subprocess.check_output(command, env=launch.env, preexec_fn=prepare, text=True, timeout=60)

    assert " 200 " in inherited()
    assert inherited(build.command, "run", "--") == inherited()
