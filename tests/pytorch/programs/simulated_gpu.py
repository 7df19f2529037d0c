"""The adapter on real PyTorch classes, with the simulator standing in for PyTorch's calls into CUDA and NCCL."""

import threading
from types import SimpleNamespace

import collwatch.pytorch
import torch
import torch.distributed as dist
from harness import RANK, WORLD_SIZE, caught, idle, main, meet, shared_path, show, start_clock, until_it_raises
from rig import Communicator, Gpu, cuda

gpu = Gpu()


class Graph:
    def capture_begin(self):
        gpu.begin_capture()

    def capture_end(self):
        graph = gpu.end_capture()
        if graph is None:
            raise RuntimeError("the capture is invalid")
        self.executable = gpu.instantiate(graph)

    def replay(self):
        gpu.replay(self.executable)

    def reset(self):
        cuda.cuGraphExecDestroy(self.executable)


torch.cuda.CUDAGraph = Graph
torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=gpu.stream.value)
torch._C._cuda_synchronize = gpu.synchronize
collwatch.pytorch.enable()


def capture(function):
    graph = Graph()
    graph.capture_begin()
    function()
    graph.capture_end()
    return graph


class NcclGroup:
    bound_device_id = None

    def __init__(self, comm):
        self.comm = comm

    def _get_backend(self, _):
        return self

    def abort(self):
        show(abort_thread=threading.current_thread().name)
        self.comm.abort()


def join(name="first"):
    """Puts a simulated communicator where PyTorch keeps its NCCL groups."""
    comm = Communicator(gpu, name)
    world = dist.distributed_c10d._world
    dist.init_process_group("gloo", shared_path(name).as_uri(), rank=RANK, world_size=WORLD_SIZE)
    world.pg_backend_config[NcclGroup(comm)] = "cuda:nccl"
    collwatch.pytorch._process_groups._adopt_nccl()
    return comm


def graph_hangs():
    graph = capture(gpu.spin)
    graph.replay()
    gpu.synchronize()


def capture_fails():
    error = caught(capture, cuda.cuCtxSynchronize)
    show(error=repr(error), **collwatch.stats()._asdict())


def capture_while_work_is_pending():
    comm = Communicator(gpu)
    if RANK == 0:
        comm.all_reduce()
        graphs = [capture(gpu.fill) for _ in range(3)]
        show(graphs=len(graphs), open_captures=collwatch.stats().open_captures)
    meet()
    if RANK == 1:
        comm.all_reduce()
    gpu.synchronize()


def aborted(ending):
    global graph  # alive at exit, and holding the communicator
    comm = join()
    graph = capture(comm.all_reduce)
    on_device = torch.ones(1, device="meta")
    collwatch.set_timeout(1)
    start_clock()
    if RANK == 1:
        idle()
    graph.replay()
    if ending == "unchecked":
        gpu.synchronize()
    else:
        reads = [torch._C._cuda_synchronize, graph.replay, lambda: on_device.to(torch.int8)]
        show(raised={type(caught(read)).__name__ for read in reads}, host_tensor=torch.ones(1).item())
    if ending != "exit":
        show(destroying=type(caught(dist.destroy_process_group)).__name__, afterwards=on_device.to(torch.int8).dtype)


def starts_over():
    for attempt in ("first", "second"):
        comm = join(attempt)
        gpu.fill()
        comm.all_reduce()
        torch._C._cuda_synchronize()
        show(**{attempt: gpu.read()})
        collwatch.set_timeout(1)
        meet()
        if RANK == 0:
            comm.all_reduce()
        until_it_raises(torch._C._cuda_synchronize)
        collwatch.set_timeout(60)
        dist.destroy_process_group()


def checks_change_nothing():
    from collwatch.pytorch import _checks

    def function(tensor):
        return tensor.to(torch.float64).cpu().copy_(tensor * 2) + 1

    _checks.install()
    missing = [name for name in _checks._TENSOR_READS if name not in vars(torch.Tensor)]
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    broken = torch.compile(lambda tensor: tensor * int(tensor.sum().item()), backend="eager")
    show(missing=missing, compiled=compiled(torch.ones(2)).tolist(), broken=broken(torch.ones(2)).tolist())


main(globals())
