"""megatron-core's GPT, with the tensor and pipeline sizes given."""

import sys
from collections.abc import Iterator
from typing import Any

import planted  # isort: skip

import torch
from megatron.core import distributed, optimizer, parallel_state, pipeline_parallel, tensor_parallel
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.transformer.transformer_config import TransformerConfig

VOCABULARY, LENGTH, BATCH, MICROBATCHES = 512, 32, 2, 2


def build(tensor: int, pipeline: int) -> torch.nn.Module:
    config = TransformerConfig(
        num_layers=2,
        hidden_size=64,
        num_attention_heads=4,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        use_cpu_initialization=True,
        pipeline_dtype=torch.float32,
        tensor_model_parallel_size=tensor,
        pipeline_model_parallel_size=pipeline,
        finalize_model_grads_func=distributed.finalize_model_grads,
    )
    first, last = parallel_state.is_pipeline_first_stage(), parallel_state.is_pipeline_last_stage()
    model = GPTModel(config, get_gpt_layer_local_spec(), VOCABULARY, LENGTH, pre_process=first, post_process=last)
    return distributed.DistributedDataParallel(config, distributed.DistributedDataParallelConfig(), model.cuda())


def forward(batches: Iterator[torch.Tensor], model: torch.nn.Module) -> Any:
    tokens = next(batches)
    positions = torch.arange(LENGTH, device="cuda").expand_as(tokens)
    future = torch.ones(1, 1, LENGTH, LENGTH, dtype=torch.bool, device="cuda").triu(1)
    losses = model(tokens, positions, future, labels=tokens.flip(1))
    return losses, lambda each: (each.mean(), {"loss": each.mean().detach()})


def main(tensor: int, pipeline: int) -> None:
    torch.cuda.set_device(0)
    torch.distributed.init_process_group("nccl")
    parallel_state.initialize_model_parallel(tensor, pipeline)
    torch.manual_seed(0)
    tensor_parallel.model_parallel_cuda_manual_seed(0)
    model = build(tensor, pipeline)
    adam = optimizer.get_megatron_optimizer(optimizer.OptimizerConfig(optimizer="adam", lr=1e-3), [model])
    generator = torch.Generator().manual_seed(parallel_state.get_data_parallel_rank())
    for step in range(1, planted.STEPS + 1):
        planted.read_shard(step)
        batches = torch.randint(VOCABULARY, (MICROBATCHES, BATCH, LENGTH), generator=generator).cuda()
        model.zero_grad_buffer()
        adam.zero_grad()
        results = pipeline_parallel.get_forward_backward_func()(
            forward_step_func=forward,
            data_iterator=iter(batches),
            model=model,
            num_microbatches=MICROBATCHES,
            seq_length=LENGTH,
            micro_batch_size=BATCH,
            forward_only=False,
        )
        if not planted.is_due("skip", step):
            adam.step()
        if step == 1:
            planted.shorten_timeouts()
    planted.show(**{f"loss{planted.RANK}": [result["loss"].item() for result in results]})
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


main(*map(int, sys.argv[1:]))
