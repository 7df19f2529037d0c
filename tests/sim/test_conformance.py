"""The same assertions about CUDA and NCCL hold on the simulator and, with --gpu, on the real ones."""

import pytest
from support.scenario import needs_nccl


@pytest.mark.parametrize("suite", ["capture", "graphs", "profiler", "collectives", "proxy", "revoke", "abort"])
def test_conformance(build, launch, machine, suite):
    needs_nccl(machine, (2, 28), "a comparison with the simulator")
    process = launch.run([build.file("sim/conformance"), suite], timeout=300)
    assert process.code == 0
    assert ("simulated" in process.stdout) != machine.is_gpu


@pytest.mark.parametrize("connections", [1, 2, 4, None])
def test_what_holds_up_other_streams(build, launch, connections):
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": connections}
    assert launch.run([build.file("sim/conformance"), "queues"], env, timeout=300).code == 0
