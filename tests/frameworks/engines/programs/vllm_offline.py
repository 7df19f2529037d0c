"""vllm_offline.py MODEL: a script that uses the engine, which forks its core and its workers."""

import sys

from vllm import LLM, SamplingParams

engine = LLM(
    sys.argv[1],
    load_format="dummy",
    skip_tokenizer_init=True,
    attention_backend="TRITON_ATTN",
    worker_cls="vllm_worker.Worker",
    gpu_memory_utilization=0.03,
    kv_cache_memory_bytes=1 << 29,
    max_model_len=1024,
    max_num_batched_tokens=1024,
    max_num_seqs=2,
    enforce_eager=True,
    tensor_parallel_size=2,
    distributed_executor_backend="mp",
    device_ids=[0, 0],
)
greedy = SamplingParams(max_tokens=16, temperature=0, ignore_eos=True)
(answer,) = engine.generate([{"prompt_token_ids": [1, 2, 3]}], greedy, use_tqdm=False)
print(f"tokens={list(answer.outputs[0].token_ids)}")
