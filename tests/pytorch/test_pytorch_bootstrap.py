"""The sitecustomize that `collwatch run` puts in front of every Python process."""

import sys

import pytest

pytestmark = pytest.mark.simulator_only


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.fixture
def run(launch, watched, program, site):
    return lambda code: launch.run(watched([sys.executable, "-c", code]), {"PYTHONPATH": site})


def test_the_users_sitecustomize_runs_once_and_keeps_its_name(run, site):
    (site / "sitecustomize.py").write_text("print('mine')\nanswer = 42\n")
    assert run("import sitecustomize; print(sitecustomize.answer)").stdout == "mine\n42\n"


def test_an_error_in_it_is_shown_as_usual(run, site):
    (site / "sitecustomize.py").write_text("import missing_module\n")
    process = run("print('ran')")
    assert (process.code, process.stdout) == (0, "ran\n")
    assert "missing_module" in process.stderr


def test_a_program_without_torch_sees_no_change(launch, run, site):
    code = "import sys; print(sys.path, sorted(set(sys.modules) - {'sitecustomize', '_collwatch_bootstrap'}))"
    assert run(code).stdout == launch.run([sys.executable, "-c", code], {"PYTHONPATH": site}).stdout


def test_looking_for_torch_first_does_not_lose_the_adapter(run):
    process = run(
        "import importlib.util, sys; importlib.util.find_spec('torch'); print('torch' in sys.modules)\n"
        "import torch\n"
        "print(hasattr(torch.cuda.CUDAGraph.capture_begin, '__wrapped__'), type(torch.__loader__).__name__)"
    )
    assert process.stdout == "False\nTrue SourceFileLoader\n"


def test_a_torch_that_the_adapter_does_not_know_still_imports(run, site):
    (site / "torch.py").write_text("version = 'other'\n")
    process = run("import torch; print(torch.version)")
    assert (process.code, process.stdout) == (0, "other\n")
    assert any("the PyTorch adapter is off" in note for note in process.lines("note"))


@pytest.mark.parametrize(("options", "limit"), [([], "exit after 9m0s"), (["-I"], "no timeout applies")])
def test_the_default_timeout_applies_only_with_the_adapter(launch, watched, program, build, options, limit):
    code = f"""
import ctypes, torch
ctypes.CDLL("{build.simulator}/libcuda.so.1")
assert ctypes.CDLL("{build.simulator}/libnccl.so.2").ncclCommInitAll((ctypes.c_void_p * 1)(), 1, None) == 0
"""
    process = launch.run(watched([sys.executable, *options, "-c", code]))
    assert process.code == 0
    assert limit in process.lines("watching")[0]
