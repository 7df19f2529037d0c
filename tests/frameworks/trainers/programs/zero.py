"""DeepSpeed's ZeRO, at the stage given, on a small model with an optional branch."""

import sys

import planted  # isort: skip

import deepspeed
import torch
from torch import nn

WIDTH, VOCABULARY = 256, 512


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.adapter = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.trunk = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, VOCABULARY))

    def forward(self, tokens: torch.Tensor, adapts: bool) -> torch.Tensor:
        hidden = self.embedding(tokens)
        logits = self.trunk(self.adapter(hidden) if adapts else hidden)
        return nn.functional.cross_entropy(logits.float(), tokens.flip(0))


def main(stage: int) -> None:
    deepspeed.init_distributed()
    torch.manual_seed(0)
    model = Model()
    config = {
        "train_micro_batch_size_per_gpu": 64,
        "bf16": {"enabled": True},
        "gradient_clipping": 1.0,
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-3, "torch_adam": True}},
        "zero_optimization": {
            "stage": stage,
            "reduce_bucket_size": 1 << 19,
            "allgather_bucket_size": 1 << 19,
            "stage3_param_persistence_threshold": 4 * WIDTH,
        },
    }
    engine = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]
    generator = torch.Generator().manual_seed(planted.RANK)
    for step in range(1, planted.STEPS + 1):
        planted.read_shard(step)
        tokens = torch.randperm(VOCABULARY, generator=generator)[:64].to(engine.device)
        loss = engine(tokens, not planted.is_due("branch", step))
        if planted.is_due("skip", step):
            continue
        engine.backward(loss)
        engine.step()
        if planted.is_due("save", step):
            engine.save_checkpoint("checkpoint")
        if step == 1:
            planted.shorten_timeouts()
    planted.show(**{f"loss{planted.RANK}": loss.item()})
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


main(int(sys.argv[1]))
