"""Builds the folder that test_trainers.py takes in TEST_TRAINER_KIT: torchtitan, DeepSpeed and megatron-core.

These releases run on PyTorch 2.11. The kit leaves out what an image for training has anyway: PyTorch itself, numpy,
pandas, pyarrow, tokenizers, tensorboard, einops, psutil, py-cpuinfo, msgpack and huggingface-hub.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def pip(*arguments: object) -> None:
    # DeepSpeed then compiles nothing, and makes a wheel for any Python.
    command = [sys.executable, "-m", "pip", "--quiet", *map(str, arguments), "--no-deps"]
    subprocess.run(command, env=os.environ | {"DS_BUILD_OPS": "0"}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="the version on the GPU machine")
    options = parser.parse_args()
    (deepspeed,) = (line for line in REQUIREMENTS.read_text().split() if line.startswith("deepspeed"))
    platforms = [f"--platform=manylinux{name}_x86_64" for name in ("2014", "_2_24", "_2_28")]
    with tempfile.TemporaryDirectory() as wheels:
        pip("wheel", deepspeed, f"--wheel-dir={wheels}")
        target = [f"--target={options.folder}", f"--python-version={options.python}", *platforms]
        pip(
            "install",
            f"--requirement={REQUIREMENTS}",
            f"--find-links={wheels}",
            "--only-binary=:all:",
            "--no-compile",
            *target,
        )


if __name__ == "__main__":
    main()
