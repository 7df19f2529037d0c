"""The driver and NCCL that test programs load: the simulator's, or the real ones."""

import ctypes
import os
import sys
from dataclasses import dataclass
from pathlib import Path

# Settings of whoever runs the tests would leak into the jobs under test.
_FOREIGN = ("COLLWATCH_", "SLURM_", "OMPI_", "PMI_", "PMIX_", "TORCHELASTIC_", "NCCL_PROFILER_", "NCCL_COLLWATCH")


@dataclass(frozen=True)
class Machine:
    is_gpu: bool
    devices: int
    library_dir: Path | None
    nccl: tuple[int, int]

    @classmethod
    def simulated(cls, build):
        return cls(is_gpu=False, devices=1, library_dir=build.simulator, nccl=(2, 28))

    @classmethod
    def real(cls):
        folder = _packaged_nccl()
        return cls(is_gpu=True, devices=_count_devices(), library_dir=folder, nccl=_nccl_version(folder))

    def environment(self):
        env = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
        paths = [self.library_dir, env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = os.pathsep.join(str(path) for path in paths if path)
        env["PYTHONUNBUFFERED"] = "1"
        if self.is_gpu:
            env.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
        return env

    def placement(self, rank, world_size):
        """LOCAL_RANK is the rank's device."""
        if world_size <= self.devices:
            return {"LOCAL_RANK": str(rank)}
        # NCCL lets ranks share a GPU only if it takes them for different hosts.
        return {"LOCAL_RANK": "0", "NCCL_HOSTID": f"host-{rank}"}


def _count_devices():
    driver = ctypes.CDLL("libcuda.so.1")
    assert not hasattr(driver, "simLiveCount"), "with --gpu, LD_LIBRARY_PATH must not lead to the simulator"
    count = ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    assert status == 0, f"--gpu needs a working GPU, but the driver returned error {status}"
    return count.value


def _nccl_version(folder):
    code = ctypes.c_int()
    ctypes.CDLL(os.path.join(folder or "", "libnccl.so.2")).ncclGetVersion(ctypes.byref(code))
    return divmod(code.value // 100, 100)


def _packaged_nccl():
    """Python's NCCL comes before the system's, since PyTorch is built against it."""
    folders = (Path(entry, "nvidia/nccl/lib") for entry in sys.path)
    return next((folder for folder in folders if (folder / "libnccl.so.2").exists()), None)
