"""The same assertions about CUDA and NCCL hold on the simulator and, with --gpu, on the real ones."""

import pytest
from support.scenario import needs_nccl


@pytest.mark.parametrize("suite", ["capture", "graphs", "profiler", "collectives", "proxy", "revoke", "abort"])
def test_conformance(build, launch, machine, suite):
    needs_nccl(machine, (2, 28), "a comparison with the simulator")
    process = launch.run([build.file("sim/conformance"), suite], timeout=300)
    assert process.code == 0
    assert ("simulated" in process.stdout) != machine.is_gpu
