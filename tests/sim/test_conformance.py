"""The same assertions about CUDA and NCCL hold on the simulator and, with --gpu, on the real ones."""

import pytest


@pytest.mark.parametrize("suite", ["capture", "graphs", "profiler", "collectives", "proxy", "revoke", "abort"])
def test_conformance(build, launch, machine, suite):
    process = launch.run([build.file("sim/conformance"), suite], timeout=300)
    assert process.code == 0
    assert ("simulated" in process.stdout) != machine.is_gpu
