import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def program(launch, machine, tmp_path):
    """program(name, scenario, ...) is a command that has PyTorch and no collwatch."""
    launch.env.update(
        PYTHONPATH=HERE.parent / "python/programs",
        TEST_DEVICE="cuda" if machine.is_gpu else "cpu",
        CUBLAS_WORKSPACE_CONFIG=":4096:8",
        GLOO_SOCKET_IFNAME="lo",
        OMP_NUM_THREADS=1,
        TORCHINDUCTOR_CACHE_DIR=tmp_path / "torchinductor",
        TORCHINDUCTOR_COMPILE_THREADS=1,
        TRITON_CACHE_DIR=tmp_path / "triton",
    )
    if not machine.is_gpu:
        # PyTorch needs far more of CUDA and NCCL than the simulator has.
        launch.env.update(LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH"), CUDA_VISIBLE_DEVICES="")
    return lambda name, *arguments: [sys.executable, HERE / f"programs/{name}.py", *arguments]


@pytest.fixture
def watched(build):
    """watched(command, timeout="2s") is that command under `collwatch run`."""
    return lambda command, **flags: [
        build.command,
        "run",
        *(f"--{name}={value}" for name, value in flags.items()),
        "--",
        *command,
    ]
