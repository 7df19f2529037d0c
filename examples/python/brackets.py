"""Watches NCCL called through ctypes: one eager all-reduce, then one in a graph. It needs one GPU."""

from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

import collwatch

COUNT, FLOAT32, SUM = 1024, 7, 0

cuda, nccl = CDLL("libcuda.so.1"), CDLL("libnccl.so.2")
context, stream, data, comm, graph, executable = (c_void_p() for _ in range(6))


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"CUDA or NCCL returned {status}")


check(cuda.cuInit(0))
check(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
check(cuda.cuCtxSetCurrent(context))
check(cuda.cuStreamCreate(byref(stream), 1))
check(cuda.cuMemAlloc_v2(byref(data), c_size_t(4 * COUNT)))

collwatch.init(timeout=120)
with collwatch.host_call("ncclCommInitAll"):
    check(nccl.ncclCommInitAll(byref(comm), 1, None))

with collwatch.Group("tp", rank=0, size=1, comm=comm) as group:

    def all_reduce() -> None:
        with group.work(stream, collwatch.Op(collwatch.OpKind.ALL_REDUCE, COUNT, FLOAT32)):
            check(nccl.ncclAllReduce(data, data, c_size_t(COUNT), FLOAT32, SUM, comm, stream))

    all_reduce()

    with collwatch.Capture("decode") as capture:  # waits for the all-reduce above
        check(cuda.cuStreamBeginCapture_v2(stream, 0))
        all_reduce()
        check(cuda.cuStreamEndCapture(stream, byref(graph)))
        capture.end(graph)

    check(cuda.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64(0)))
    check(cuda.cuGraphLaunch(executable, stream))
    check(cuda.cuStreamSynchronize(stream))
    group.check()

print(f"graphs={collwatch.stats().graphs}")
