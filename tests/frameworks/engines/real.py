"""Starts vLLM and SGLang from a kit, with a Llama of random weights, and sends them requests."""

import contextlib
import json
import os
import random
import socket
import sys
import threading
import urllib.request
from pathlib import Path

from engines.served import PROGRAMS, Served
from support.build_tree import BuildTree
from support.job import Launcher
from support.process import eventually

START_LIMIT = 240
MODELS = {
    "tiny": {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "vocab_size": 4096},
    "1B": {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256},
}
_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "max_position_embeddings": 2048,
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
_SHARED = "--host 127.0.0.1 --load-format dummy --skip-tokenizer-init"
_OPTIONS = {
    "vllm": "--attention-backend TRITON_ATTN --worker-cls vllm_worker.Worker --gpu-memory-utilization 0.03 "
    "--kv-cache-memory-bytes 536870912 --max-model-len 1024 --max-num-batched-tokens 1024 --no-enable-prefix-caching "
    "--disable-uvicorn-access-log",
    "sglang": "--attention-backend triton --sampling-backend pytorch --grammar-backend none --mem-fraction-static 0.9 "
    "--max-total-tokens 8192 --context-length 1024 --max-running-requests 8 --cuda-graph-max-bs-decode 2 "
    "--disable-prefill-cuda-graph --disable-radix-cache --random-seed 1 --sleep-on-idle --gpu-id-step 0",
}
# The kit has no FlashInfer or DeepGEMM, and nothing may leave the machine.
_ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": 1,
    "OMP_NUM_THREADS": 1,
    "SGLANG_ENABLE_JIT_DEEPGEMM": 0,
    "SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK": 0,
    "SGLANG_IS_FLASHINFER_AVAILABLE": 0,
    "SGLANG_OPT_USE_CUSTOM_ALL_REDUCE_V2": 0,
    "VLLM_ALLREDUCE_USE_SYMM_MEM": 0,
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": 1,
    "VLLM_USE_DEEP_GEMM": 0,
    "VLLM_USE_FLASHINFER_SAMPLER": 0,
}


def _port() -> int:
    """It is bound only a minute later, so it lies below those that the kernel hands out meanwhile."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.randrange(10000, 30000)))
            return int(probe.getsockname()[1])


def write_model(parent: Path, model: str = "tiny") -> Path:
    folder = parent / model
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(_LLAMA | MODELS[model]))
    return folder


def environment(engine: str) -> dict[str, object]:
    kit = Path(os.environ["TEST_ENGINE_KIT"]).resolve()
    return {**_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, (PROGRAMS, kit / engine, kit / "common")))}


class Engine(Served):
    def __init__(
        self,
        build: BuildTree,
        launch: Launcher,
        engine: str,
        options: str,
        flags: str | None = "",
        model: str = "tiny",
        **env: object,
    ):
        self._engine, self._port = engine, _port()
        folder = write_model(launch.folder, model)
        start = ["serve", folder] if engine == "vllm" else ["--model-path", folder, "--nccl-port", _port()]
        options = f"{_SHARED} --port {self._port} {_OPTIONS[engine]} {options}"
        command = [sys.executable, PROGRAMS / f"{engine}_command.py", *start, *options.split()]
        super().__init__(build, launch, command, flags, environment(engine) | env)

    def request(self, path: str, body: object = None, timeout: float = 60) -> bytes | None:
        """None for any failure."""
        data = None if body is None else json.dumps(body).encode()
        url, headers = f"http://127.0.0.1:{self._port}{path}", {"Content-Type": "application/json"}
        try:
            with urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=timeout) as answer:
                return bytes(answer.read())
        except OSError:
            return None

    def await_start(self) -> "Engine":
        def answers() -> bool:
            assert self.process.running, "the server has ended"
            return self.request("/health", timeout=5) is not None

        eventually(answers, "the server to start", START_LIMIT, interval=0.5)
        return self

    def generate(self, tokens: int, batch: int = 1, prompt: int = 6) -> list[list[int]] | None:
        prompts = [[(7 * at + row) % 1000 for at in range(prompt)] for row in range(batch)]
        greedy = {"temperature": 0, "ignore_eos": True}
        if self._engine == "sglang":
            answer = self.request(
                "/generate", {"input_ids": prompts, "sampling_params": {"max_new_tokens": tokens, **greedy}}
            )
            return [one["output_ids"] for one in json.loads(answer)] if answer else None
        answer = self.request(
            "/v1/completions", {"prompt": prompts, "max_tokens": tokens, "return_token_ids": True, **greedy}
        )
        return [one["token_ids"] for one in json.loads(answer)["choices"]] if answer else None

    def keep_asking(self, tokens: int, prompt: int) -> None:
        """Two clients, so that each of two replicas has work."""

        def ask() -> None:
            while self.generate(tokens, prompt=prompt):
                pass

        for _ in range(2):
            threading.Thread(target=ask, daemon=True).start()
