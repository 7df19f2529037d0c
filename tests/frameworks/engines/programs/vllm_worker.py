"""vLLM's worker, for --worker-cls. Its ranks can share a GPU, and it plants the test's fault."""

import os
from typing import Any

import planting
import torch
import triton
import triton.language as tl
from vllm.distributed.device_communicators import custom_all_reduce
from vllm.v1.worker import gpu_worker


@triton.jit
def endless_kernel(gate):
    closed = tl.load(gate, volatile=True)
    while closed != 0:
        closed = tl.load(gate, volatile=True)
    tl.store(gate + 1, closed)


class Worker(gpu_worker.Worker):
    @property
    def number(self) -> int:
        return self.parallel_config.data_parallel_index * self.parallel_config.world_size + self.rank

    def init_device(self) -> None:
        os.environ["NCCL_HOSTID"] = f"host-{self.rank}"
        # CUDA does not call a GPU its own peer, although its processes can share memory.
        custom_all_reduce._can_p2p = lambda *_: True
        super().init_device()

    def load_model(self, *arguments: Any, **keywords: Any) -> None:
        planting.at_load(self.number)
        super().load_model(*arguments, **keywords)
        model = self.model_runner.get_model()
        # With vLLM's own random weights every token is the same, and a wrong number would not show.
        generator = torch.Generator("cuda").manual_seed(self.rank)
        for weights in model.parameters():
            if weights.dim() > 1:
                weights.data.normal_(std=0.03, generator=generator)
            else:
                weights.data.fill_(1)
        if planting.FAULT == "spin":
            self.gate = torch.zeros(2, dtype=torch.int32, device="cuda")
            model.register_forward_pre_hook(self.pass_gate)

    def pass_gate(self, *_: object) -> None:
        endless_kernel[(1,)](self.gate)

    def execute_model(self, *arguments: Any) -> Any:
        fault = planting.at_step(self.number)
        if fault == "spin":
            self.gate.fill_(1)
        elif fault == "assert":
            torch.zeros(1, device="cuda")[torch.ones(1, dtype=torch.int64, device="cuda")]
        return super().execute_model(*arguments)
