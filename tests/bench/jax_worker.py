"""A training step in unmodified JAX, with command buffers. See turns.py."""

import os
import tempfile

from turns import microseconds, serve

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(tempfile.gettempdir(), "jax-cache")
# Autotuning would choose other kernels in each process.
os.environ["XLA_FLAGS"] = (
    "--xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,COLLECTIVES"
    " --xla_gpu_graph_min_graph_size=1 --xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
)

import jax

LAYERS, WIDTH, TOKENS, STEPS = 12, 1024, 8192, 5


def loss(weights, x):
    for up, down in weights:
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
    return x.var()


@jax.jit
def step(weights, batch):
    return jax.tree.map(lambda weight, slope: weight - 0.01 * slope, weights, jax.grad(loss)(weights, batch))


def normal(*shape):
    return 0.02 * jax.random.normal(jax.random.key(0), shape, "bfloat16")


def train():
    global weights
    weights = jax.block_until_ready(step(weights, batch))


weights = [(normal(WIDTH, 4 * WIDTH), normal(4 * WIDTH, WIDTH)) for _ in range(LAYERS)]
batch = normal(TOKENS, WIDTH)
serve({"train": lambda: microseconds(train, STEPS)}, counted=lambda stats: stats.replays)
