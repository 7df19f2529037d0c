"""CUDA and NCCL through ctypes, as inference engines use them. It knows nothing of collwatch."""

import ctypes
import os
import struct
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from harness import RANK, WORLD_SIZE, post, wait_for

COUNT = 256
FLOAT32 = 7
CAPTURE_MODES = {"global": 0, "thread_local": 1, "relaxed": 2}
NOT_READY = 600
KERNELS = Path(__file__).parents[2] / "support/kernels.ptx.inc"

cuda = ctypes.CDLL(os.environ.get("TEST_CUDA", "libcuda.so.1"))
nccl = ctypes.CDLL(os.environ.get("TEST_NCCL", "libnccl.so.2"))


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


def check(status):
    assert status == 0, f"CUDA or NCCL returned {status}"


def create(function, *arguments):
    handle = c_void_p()
    check(function(byref(handle), *arguments))
    return handle


class Gpu:
    """A context, a stream and a buffer of ones."""

    def __init__(self, device=None):
        check(cuda.cuInit(0))
        device = int(os.environ.get("LOCAL_RANK", 0)) if device is None else device
        self.context = create(cuda.cuDevicePrimaryCtxRetain, device)
        self.make_current()
        module = create(cuda.cuModuleLoadData, KERNELS.read_bytes().split(b"ptx(")[1].split(b")ptx")[0])
        self._kernels = {name: create(cuda.cuModuleGetFunction, module, name) for name in (b"test_spin", b"test_sleep")}
        # A lazy load would wait for a kernel that is left spinning.
        for kernel in self._kernels.values():
            check(cuda.cuFuncLoad(kernel))
        self.use_new_stream()
        self.buffer = create(cuda.cuMemAlloc_v2, c_size_t(4 * COUNT))
        self._gate = c_uint32.from_address(create(cuda.cuMemHostAlloc, c_size_t(4), 3).value)
        self.fill()
        self.synchronize()

    def make_current(self):
        check(cuda.cuCtxSetCurrent(self.context))

    def use_new_stream(self):
        self.stream = create(cuda.cuStreamCreate, 1)

    def fill(self):
        (one,) = struct.unpack("I", struct.pack("f", 1))
        check(cuda.cuMemsetD32Async(self.buffer, one, c_size_t(COUNT), self.stream))

    def read(self):
        self.synchronize()
        value = ctypes.c_float()
        check(cuda.cuMemcpyDtoH_v2(byref(value), self.buffer, c_size_t(4)))
        return value.value

    def synchronize(self):
        check(cuda.cuStreamSynchronize(self.stream))

    def spin(self):
        """Blocks the stream until `release`."""
        self._gate.value = 0
        check(self._launch(b"test_spin", ctypes.addressof(self._gate)))

    def release(self):
        self._gate.value = 1

    def sleep(self, seconds):
        return self._launch(b"test_sleep", int(seconds * 1e9))

    def _launch(self, name, argument):
        value = c_uint64(argument)
        parameters = (c_void_p * 1)(ctypes.addressof(value))
        return cuda.cuLaunchKernel(self._kernels[name], 1, 1, 1, 1, 1, 1, 0, self.stream, parameters, None)

    def begin_capture(self, mode="global"):
        check(cuda.cuStreamBeginCapture_v2(self.stream, CAPTURE_MODES[mode]))

    def end_capture(self):
        """The graph, or None if the capture was lost."""
        graph = c_void_p()
        return None if cuda.cuStreamEndCapture(self.stream, byref(graph)) else graph

    def instantiate(self, graph):
        executable = create(cuda.cuGraphInstantiateWithFlags, graph, c_uint64(0))
        check(cuda.cuGraphDestroy(graph))
        return executable

    def replay(self, executable):
        check(cuda.cuGraphLaunch(executable, self.stream))


class Communicator:
    """All ranks, connected and warm."""

    def __init__(self, gpu, name="world", config=None):
        self._gpu = gpu
        self.steps = 0
        unique_id = UniqueId()
        if RANK == 0:
            check(nccl.ncclGetUniqueId(byref(unique_id)))
            post(f"id-{name}", bytes(unique_id))
        unique_id = UniqueId.from_buffer_copy(wait_for(f"id-{name}"))
        place = c_int(WORLD_SIZE), unique_id, c_int(RANK)
        self.handle = (
            create(nccl.ncclCommInitRankConfig, *place, config) if config else create(nccl.ncclCommInitRank, *place)
        )
        self.all_reduce()
        gpu.synchronize()

    def all_reduce(self):
        gpu = self._gpu
        self.steps += 1
        check(nccl.ncclAllReduce(gpu.buffer, gpu.buffer, c_size_t(COUNT), FLOAT32, 0, self.handle, gpu.stream))

    def broadcast(self):
        gpu = self._gpu
        check(nccl.ncclBroadcast(gpu.buffer, gpu.buffer, c_size_t(COUNT), FLOAT32, 0, self.handle, gpu.stream))

    def abort(self):
        self._gpu.make_current()
        check(nccl.ncclCommAbort(self.handle))
