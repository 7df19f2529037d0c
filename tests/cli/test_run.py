"""collwatch run: what the command gets, and what is said about it."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

PRINT_ENV = [sys.executable, "-I", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


@pytest.fixture
def run(build, launch):
    return lambda *words, **env: launch.run([build.command, "run", *words], env)


@pytest.fixture
def env_under(run):
    return lambda *flags, **env: json.loads(run(*flags, "--", *PRINT_ENV, **env).stdout)


def leave(mark):
    return ["sh", "-c", f': > "$COLLWATCH_RUN_DIR/{mark}"']


def test_arguments_pass_through(run):
    words = ["", "two words", "--timeout", "--", "$HOME", "*", "a\nb", "é"]
    assert run("--", "printf", "%s|", *words).stdout == "|".join(words) + "|"


def test_flags_after_the_command_are_its_own(run):
    assert run("echo", "--timeout", "soon").stdout == "--timeout soon\n"


def test_streams_and_other_descriptors_pass_through(build, launch):
    data = bytes(range(256)) * 1000
    reader, writer = os.pipe()
    script = f"cat; echo to-stderr >&2; echo extra > /dev/fd/{writer}"
    command = [build.command, "run", "--", "sh", "-c", script]
    result = subprocess.run(command, input=data, capture_output=True, env=launch.env, pass_fds=[writer], timeout=60)
    os.close(writer)
    assert result.stdout == data
    assert result.stderr.startswith(b"to-stderr\n")
    with os.fdopen(reader) as extra:
        assert extra.read() == "extra\n"


def test_no_descriptor_leaks(run, launch):
    listing = ["ls", "/proc/self/fd"]
    assert run("--", *listing).stdout == launch.run(listing).stdout


@pytest.mark.parametrize("code", [0, 1, 2, 75, 127, 255])
def test_exit_code_passes_through(run, code):
    assert run("--", "sh", "-c", f"exit {code}").code == code


def test_exit_code_survives_a_stderr_that_nobody_reads(build, launch):
    reader, writer = os.pipe()
    os.close(reader)
    command = [build.command, "run", "--", "sh", "-c", "exit 7"]
    assert subprocess.run(command, stderr=writer, env=launch.env, timeout=60).returncode == 7
    os.close(writer)


def test_commands_that_cannot_start(run, tmp_path):
    (tmp_path / "data").touch()
    for name, code, cause in [
        ("no-such-command", 127, "command not found"),
        ("./data", 126, "permission denied"),
        ("/", 126, "cannot execute"),
    ]:
        process = run("--", name)
        assert process.code == code
        assert name in process.stderr
        assert cause in process.stderr
        assert not process.lines("note")


def test_script_without_interpreter_line(run, tmp_path):
    script = tmp_path / "job"
    script.write_text("echo ran $1\n")
    script.chmod(0o755)
    assert run("--", script, "it").stdout == "ran it\n"


def test_flags_become_settings(env_under, tmp_path):
    flags = "--warn 1.5m --timeout=off --action Abort --exact --abort-grace 3 --job j --store s --record-dir=~/r"
    env = env_under(*flags.split(), HOME="/home/someone", COLLWATCH_WARN="5")
    expected = {
        "WARN": "1.5m",
        "TIMEOUT": "off",
        "ACTION": "Abort",
        "EXACT": "true",
        "ABORT_GRACE": "3",
        "JOB": "j",
        "STORE": str(tmp_path / "s"),
        "RECORD_DIR": "/home/someone/r",
    }
    assert {name: env[f"COLLWATCH_{name}"] for name in expected} == expected


@pytest.mark.parametrize("value", ["true", "0"])
def test_a_switch_takes_a_value_after_a_space(env_under, value):
    assert env_under("--exact", value, "--timeout", "00:10:00")["COLLWATCH_EXACT"] == value


def test_a_servers_address_is_no_folder(run, tmp_path):
    process = run("--store", "node1:6379", "--", "true")
    assert (process.code, "redis://HOST:PORT" in process.stderr) == (2, True)
    assert not (tmp_path / "node1:6379").exists()


@pytest.mark.parametrize("store", ["off", "none", "redis://127.0.0.1:1/2"])
def test_store_that_is_no_folder_stays_as_typed(env_under, store):
    assert env_under("--store", store)["COLLWATCH_STORE"] == store


@pytest.mark.parametrize(
    "flag",
    [
        "--warn=soon",
        "--timeout=-1",
        "--timeout=",
        "--action=stop",
        "--exact=maybe",
        "--attach=sideways",
        "--progress-timeout=soon",
        "--abort-grace=1x",
        "--store=ftp://x",
        "--disable=maybe",
        "--tiemout=1",
    ],
)
def test_bad_flag_is_named_before_anything_runs(run, flag):
    process = run(flag, "--", "echo", "ran")
    assert (process.code, process.stdout) == (2, "")
    assert flag.split("=")[0] in process.stderr


def test_bad_variable_is_named_unless_a_flag_replaces_it(run):
    process = run("--", "echo", "ran", COLLWATCH_TIMEOUT="soon")
    assert (process.code, process.stdout) == (2, "")
    assert "COLLWATCH_TIMEOUT" in process.stderr
    assert run("--timeout", "5", "--", "echo", "ran", COLLWATCH_TIMEOUT="soon").stdout == "ran\n"


def test_no_command(run):
    process = run("--timeout", "5", "--")
    assert process.code == 2
    assert "no command" in process.stderr


def test_plugin_and_bootstrap_are_set(env_under, build):
    env = env_under(PYTHONPATH="/mine:/too")
    assert Path(env["NCCL_PROFILER_PLUGIN"]).samefile(build.library)
    assert env["COLLWATCH_LIBRARY"] == env["NCCL_PROFILER_PLUGIN"]
    assert env["PYTHONPATH"] == f"{build.root}/lib/collwatch/python/bootstrap:/mine:/too"
    assert env["COLLWATCH_RUN_ID"] != env_under()["COLLWATCH_RUN_ID"]


@pytest.mark.parametrize(
    ("way", "preloads", "plugs_in"), [("auto", True, True), (" Preload", True, False), ("'plugin'", False, True)]
)
def test_attach_chooses_the_way_in(env_under, build, way, preloads, plugs_in):
    env = env_under("--attach", way, LD_PRELOAD="libm.so.6 libdl.so.2")
    assert env["LD_PRELOAD"].replace("/./", "/") == (
        f"{build.preload}:libm.so.6:libdl.so.2" if preloads else "libm.so.6 libdl.so.2"
    )
    assert ("NCCL_PROFILER_PLUGIN" in env) == plugs_in


def test_a_path_that_the_loader_would_split_leaves_only_the_plugin(build, launch, tmp_path):
    for file in (build.command, build.library, build.preload):
        folder = tmp_path / "a prefix" / file.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    process = launch.run([tmp_path / "a prefix/bin/collwatch", "run", "--", *PRINT_ENV])
    assert "LD_PRELOAD" not in json.loads(process.stdout)
    assert "space or colon" in process.lines("note")[0]


def test_users_sitecustomize_still_runs(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')\n")
    assert run("--", sys.executable, "-c", "pass", PYTHONPATH=tmp_path).stdout == "mine\n"


def test_library_is_found_from_the_real_path(build, launch, tmp_path):
    prefix = tmp_path / "a prefix"
    (prefix / "bin").mkdir(parents=True)
    link = tmp_path / "link"
    link.symlink_to(shutil.copy(build.command, prefix / "bin"))
    missing = launch.run([link, "run", "--", "echo", "ran"])
    assert (missing.code, missing.stdout) == (2, "")
    assert "libcollwatch.so is not in" in missing.stderr

    (prefix / "lib64").mkdir()
    library = shutil.copy(build.library, prefix / "lib64")
    assert Path(launch.run([link, "run", "--", "printenv", "NCCL_PROFILER_PLUGIN"]).stdout.strip()) == Path(library)


def test_disable_attaches_nothing_and_says_nothing(run):
    process = run("--disable", "--", *PRINT_ENV, COLLWATCH_TIMEOUT="soon", PYTHONPATH=None)
    env = json.loads(process.stdout)
    assert env["COLLWATCH_DISABLE"] == "true"
    assert not {"NCCL_PROFILER_PLUGIN", "LD_PRELOAD"} & env.keys()
    assert process.stderr == ""


def test_other_plugin_is_left_alone_and_said(run):
    process = run("--attach=plugin", "--", "printenv", "NCCL_PROFILER_PLUGIN", NCCL_PROFILER_PLUGIN="libother.so")
    assert process.stdout == "libother.so\n"
    before, after = process.lines("note")
    assert '"libother.so"' in before
    assert after.startswith("nothing was watched")


def test_says_when_nothing_was_watched(run):
    (note,) = run("--", "true").lines("note")
    assert note.startswith("nothing was watched on this host")
    (note,) = run("--", *leave("too-old")).lines("note")
    assert "older than 2.28" in note
    assert run("--", *leave("watched")).stderr == ""


def test_nested_run_reports_outwards(run, build):
    assert run("--", build.command, "run", "--", *leave("watched")).stderr == ""


def test_run_folder_is_private_and_removed(run):
    script = 'stat -c "%a %n" "$COLLWATCH_RUN_DIR"; : > "$COLLWATCH_RUN_DIR/watched"; kill -KILL $$'
    mode, folder = run("--", "sh", "-c", script).stdout.split()
    assert int(mode, 8) == stat.S_IRWXU
    assert not Path(folder).exists()


def test_runs_without_a_temporary_folder(run):
    process = run("--", "echo", "ran", TMPDIR="/no/such/folder")
    assert (process.code, process.stdout) == (0, "ran\n")
    assert "cannot tell" in process.stderr


@pytest.mark.simulator_only
@pytest.mark.parametrize(
    ("way", "version", "notes"), [("auto", 22705, []), ("plugin", 22809, []), ("plugin", 22705, ["older than 2.28"])]
)
def test_the_library_leaves_its_marks(run, way, version, notes):
    program = "import ctypes as c; assert c.CDLL('libnccl.so.2').ncclCommInitAll((c.c_void_p * 2)(), 2, None) == 0"
    process = run("--attach", way, "--", sys.executable, "-c", program, SIM_NCCL_VERSION=version)
    assert process.code == 0
    complaints = [note for note in process.lines("note") if note.startswith("nothing was watched on this host")]
    assert [complaint[-len("older than 2.28") :] for complaint in complaints] == notes
