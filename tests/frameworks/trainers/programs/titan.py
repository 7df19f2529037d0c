"""torchtitan's own trainer, on a small Llama and random tokens."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import planted
import torch
from torchtitan import train
from torchtitan.models.llama3 import get_train_spec, llama3_args
from torchtitan.protocols.train_spec import register_train_spec

VOCABULARY = 256


def batches(dp_rank: int, job_config: Any, **_: Any) -> Iterator[Any]:
    shape = job_config.training.local_batch_size, job_config.training.seq_len + 1
    generator = torch.Generator().manual_seed(dp_rank)
    for step in range(1, 100):
        planted.read_shard(step)
        tokens = torch.randint(VOCABULARY, shape, generator=generator)
        yield {"input": tokens[:, :-1].contiguous()}, tokens[:, 1:].contiguous()


class Trainer(train.Trainer):
    def train_step(self, data: Iterator[Any]) -> None:
        if planted.is_due("skip", self.step):
            next(data)
        else:
            with planted.in_turn(self.step):
                super().train_step(data)

    def forward_backward_step(self, **batch: Any) -> torch.Tensor:
        loss = super().forward_backward_step(**batch)
        if self.step == planted.STEPS:
            planted.show(**{f"loss{planted.RANK}": loss.item()})
        return loss


llama3_args["debugmodel"].n_layers = 2
register_train_spec("tiny", replace(get_train_spec(), build_dataloader_fn=batches, build_tokenizer_fn=None))
train.main(Trainer)
