import torch.distributed as dist
from harness import meet, shared_path
from sglang.srt.distributed.device_communicators.pynccl import PyNcclCommunicator


def _get_unique_name(name: str) -> str:
    return f"{name}:0"


class GroupCoordinator:
    def __init__(self, group_name: str) -> None:
        self.unique_name = _get_unique_name(group_name)
        self.cpu_group = dist.new_group(backend="gloo")
        self.pynccl_comm = PyNcclCommunicator()


def init_distributed_environment(world_size: int, rank: int) -> None:
    meet()
    dist.init_process_group("gloo", shared_path("torch").as_uri(), world_size=world_size, rank=rank)
