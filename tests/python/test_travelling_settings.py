"""What `collwatch run` has prepared passes through job scripts and launchers that filter the environment."""

from pathlib import Path

import pytest
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, simulated

pytestmark = simulated

SECRET = "hunter2"
URL = f"redis://:{SECRET}@127.0.0.1:1"


def keeping(pattern):
    """The start of a command that passes on only some variables, unquoted, as launchers over ssh do."""
    return f"exec env -i $(env | grep -E '^(LD_LIBRARY_PATH=|RENDEZVOUS_DIR=|RANK=|WORLD_SIZE=|TMPDIR=|{pattern})')"


@pytest.fixture
def run(build, launch, python, tmp_path):
    def start(script, scenario, *flags, options=(), **env):
        interpreter, *program = python("travels", scenario)
        command = ["bash", "-c", f'{script} "$@"', "bash", interpreter, *options, *program]
        ranks = 2 if scenario == "hangs" else 1
        return launch(
            [build.command, "run", *flags, "--", *command], ranks, {"PYTHONPATH": None, "TMPDIR": tmp_path} | env
        )[0]

    return start


def test_they_pass_a_launcher_that_keeps_only_nccl_and_python_variables(run, tmp_path):
    flags = ("--timeout=3", "--job=far away", "--on-verdict", f"cat > '{tmp_path}/50% done'")
    process = run(keeping("NCCL|PYTHON"), "hangs", *flags).wait()
    assert process.code == ENDED_BY_COLLWATCH
    assert "COLLWATCH_TIMEOUT is 3s" in process.lines("timeout")[0]
    eventually(lambda: any("culprits" in path.read_text() for path in tmp_path.glob("50% done")), "the command")
    assert [folder.name[:8] for folder in (tmp_path / "records").iterdir()] == ["far_away"]


@pytest.mark.parametrize(
    ("script", "action"),
    [
        (keeping("NCCL|PYTHON"), "abort"),
        (f"export COLLWATCH_ACTION=\"' Report'\"; {keeping('NCCL|PYTHON')}", "report"),
        (f"{keeping('NCCL|PYTHON')} COLLWATCH_ACTION=exit", "exit"),
        (f"export COLLWATCH_DISABLE=yes; {keeping('NCCL|PYTHON')}", "None"),
    ],
    ids=["carried", "set before the launcher", "set after it", "disabled before it"],
)
def test_a_variable_from_a_script_wins(run, script, action):
    assert run(script, "shows_action", "--action=abort").wait().value("action") == action


@pytest.mark.parametrize("kept", ["LD_PRELOAD=", "NCCL_PROFILER_PLUGIN="])
def test_a_process_that_got_the_library_and_no_settings_only_reports(run, kept):
    process = run(f"{keeping(kept)} COLLWATCH_TIMEOUT=3", "hangs")
    process.wait_for(": timeout: ")
    with pytest.raises(AssertionError, match="still running"):
        process.wait(1)
    assert "only reports" in process.lines("note")[0]


@pytest.mark.parametrize(
    ("script", "options", "arrived", "path"),
    [
        ("export PYTHONPATH=$PWD;", ["-u", "-W", "ignore"], True, "{here}"),
        ("unset PYTHONPATH;", [], True, "None"),
        ("touch sitecustomize.py; export PYTHONPATH=$PWD:$PYTHONPATH;", [], True, "{here}:{bootstrap}"),
        ("export PYTHONPATH=$PWD;", ["-E"], False, "{here}"),
        ("export PYTHONPATH=$PWD;", ["-X", "utf8", "-uS"], False, "{here}"),
    ],
    ids=["replaced", "unset", "another sitecustomize first", "-E", "-S"],
)
def test_the_adapter_outlasts_a_scripts_pythonpath_which_stays_as_set(
    run, build, tmp_path, script, options, arrived, path
):
    process = run(script, "shows_bootstrap", options=options).wait()
    path = path.format(here=tmp_path, bootstrap=build.file("lib/collwatch/python/bootstrap"))
    assert (process.value("arrived"), process.value("path")) == (str(arrived), path)


@pytest.mark.parametrize(
    ("script", "env"),
    [
        ("", {"COLLWATCH_STORE": URL}),
        ("", {"COLLWATCH_STORE": "redis://127.0.0.1:1", "COLLWATCH_STORE_PASSWORD": SECRET, "COLLWATCH_PASS": SECRET}),
        (f"export COLLWATCH_STORE={URL};", {}),
        (f"export COLLWATCH_STORE=127.0.0.1:1,password={SECRET};", {}),
    ],
    ids=["in the URL", "in a variable", "from a script", "mistyped in a script"],
)
def test_no_password_goes_to_ray(run, script, env):
    process = run(script, "connects_to_ray", "--warn=7", **env).wait()
    assert (process.value("COLLWATCH_WARN"), process.value("COLLWATCH_RUN_WITHHELD")) == ("7", "1")
    assert SECRET not in process.stdout + process.stderr


def test_a_password_is_in_no_command_line_record_or_log(run, tmp_path):
    process = run("", "hangs", "--store", URL, "--timeout=3")
    process.wait_for("watching")
    assert "--store" in (line := Path(f"/proc/{process.pid}/cmdline").read_text())
    assert (process.wait().code, SECRET in line) == (ENDED_BY_COLLWATCH, False)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    "words",
    [
        ["run", "--store", URL.replace("://", "//"), "true"],
        ["run", "--record-dir", URL, "true"],
        ["status", "--store", URL.removeprefix("redis://")],
        ["status", URL],
        ["diagnose", URL],
    ],
    ids=lambda words: " ".join(words[:2]).replace(URL, "URL"),
)
def test_a_misplaced_url_is_refused_and_not_echoed(scenario, tmp_path, words):
    process = scenario.collwatch(*words)
    assert process.code == 2
    assert SECRET not in process.stdout + process.stderr + "".join(map(str, tmp_path.rglob("*")))


@pytest.mark.parametrize(
    ("script", "flags", "env"),
    [("", ["--disable"], {}), ("", [], {"COLLWATCH_DISABLE": 1}), (keeping("NCCL|PYTHON"), ["--disable"], {})],
    ids=["flag", "variable", "on another host"],
)
def test_when_disabled_the_whole_api_works_and_does_nothing(run, script, flags, env):
    process = run(script, "uses_the_whole_api", *flags, **env).wait()
    assert (process.code, process.stderr, process.value("untouched")) == (0, "", "True")
