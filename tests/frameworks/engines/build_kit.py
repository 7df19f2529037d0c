"""Builds the folder that test_engines.py takes in TEST_ENGINE_KIT: vLLM and SGLang, thinned to about 45 MB when packed.

These are their last releases for PyTorch 2.11. The kit runs tiny Llama models, on ranks that share one GPU.
"""

import argparse
import fnmatch
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

HERE = Path(__file__).parent

# For each folder of the kit: what pip is asked for, and the files that are left out.
PARTS = {
    "vllm": (
        ["vllm==0.26.0"],
        "*/_vllm_fa?_C* vllm/vllm-rs vllm/_flashmla* vllm/_qutlass* */third_party/fmha_sm100/* "
        "*/third_party/deep_gemm/* */swagger-ui-bundle.js",
    ),
    "sglang": (
        ["sglang==0.5.16", "sglang-kernel==0.4.5"],
        "sglang/multimodal_gen/* sglang/test/* sglang/srt/*/_core*.so *flash_ops* *flashmla_ops* *infllm_ops* "
        "sgl_kernel/sm100/* *.json",
    ),
    "common": (
        ["--requirement", str(HERE / "requirements.txt")],
        "xgrammar/lib/* xgrammar/include/* pycountry/locales/* mistral_common/data/* tvm_ffi/3rdparty/* tvm_ffi/src/*",
    ),
}
KERNEL_LIBRARIES = ["vllm/vllm/_*C_stable_libtorch.abi3.so", "sglang/sgl_kernel/sm90/common_ops.abi3.so"]

SRT = "sglang/sglang/srt"
# Files, a pattern that one of them must have, and what replaces it.
EDITS = [
    # Ranks may share a GPU.
    ("vllm/vllm/engine/arg_utils.py", r"if len\((set\()?\w*ids\)?\) != len\((set\()?\w*ids\)?\):", "if False:"),
    (f"{SRT}/server_args.py", r"gpu_id_step >= 1", "gpu_id_step >= 0"),
    (f"{SRT}/distributed/device_communicators/custom_all_reduce_utils.py", r"not can_p2p\(rank, world_size\)", "False"),
    # Nothing is compiled with nvcc at the start, or taken from FlashInfer.
    (f"{SRT}/layers/utils/multi_platform.py", r"return self\.forward_cuda$", "return self.forward_native"),
    (f"{SRT}/model_executor/forward_batch_info.py", r"= clamp_position_cuda$", "= _clamp_position_native"),
    (f"{SRT}/mem_cache/memory_pool.py", r"and can_use_store_cache\(row_bytes\)", "and False"),
    # Only one model is imported, and no sound is read.
    (f"{SRT}/models/registry.py", r"if not ispkg:", 'if name.endswith(".llama"):'),
    (f"{SRT}/**/*.py", r"^import soundfile as sf$", "sf = None"),
    # A newer transformers knows some of these models itself.
    (f"{SRT}/configs/[qu]*_[ao][sc]r.py", r"^( *AutoConfig\.register\(.*)\)$", r"\1, exist_ok=True)"),
]


def download(requirements: list[str], folder: Path, python: str) -> list[Path]:
    platforms = ["manylinux2014_x86_64", *(f"manylinux_2_{glibc}_x86_64" for glibc in range(5, 36))]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--dest={folder}"]
    options += [f"--platform={platform}" for platform in platforms]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *requirements], check=True)
    return sorted(folder.glob("*.whl"))


def unpack(wheel: Path, folder: Path, left_out: list[str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        wanted = [name for name in archive.namelist() if not any(fnmatch.fnmatch(name, bad) for bad in left_out)]
        archive.extractall(folder, wanted)


def blank_other_architectures(library: Path, architecture: int) -> None:
    """Zeroes the device code for other GPUs where it lies, so that no offset changes and the file packs well."""
    fat_header = struct.Struct("<IHHQ")  # magic, version, its own size, and that of the entries
    entry_header = struct.Struct("<HxxIQ12xI")  # kind, its own size, that of the code, and the architecture
    cubin = 2
    image = bytearray(library.read_bytes())
    for found in re.finditer(re.escape(fat_header.pack(0xBA55ED50, 1, fat_header.size, 0)[:8]), bytes(image)):
        at = found.start() + fat_header.size
        end = at + fat_header.unpack_from(image, found.start())[3]
        while at < end:
            kind, header_size, code_size, built_for = entry_header.unpack_from(image, at)
            code, at = at + header_size, at + header_size + code_size
            if (kind, built_for) != (cubin, architecture):
                image[code:at] = bytes(code_size)
    library.write_bytes(image)


def edit(kit: Path, files: str, pattern: str, replacement: str) -> None:
    changed = 0
    for path in kit.glob(files):
        text, count = re.subn(pattern, replacement, path.read_text(), flags=re.MULTILINE)
        if count:
            path.write_text(text)
            changed += count
    if not changed:
        sys.exit(f"{files} has no {pattern}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path)
    parser.add_argument("--wheels", type=Path, help="where downloads are kept (default: KIT-wheels)")
    parser.add_argument("--python", default="3.12", help="that of the GPU machine")
    arguments = parser.parse_args()
    kit = arguments.kit
    wheels = arguments.wheels or kit.with_name(f"{kit.name}-wheels")
    for part, (requirements, left_out) in PARTS.items():
        for wheel in download(requirements, wheels / part, arguments.python):
            unpack(wheel, kit / part, left_out.split())
    for pattern in KERNEL_LIBRARIES:
        for library in kit.glob(pattern):
            blank_other_architectures(library, 90)
    subprocess.run(["strip", "--strip-debug", kit / "common/xgrammar/libxgrammar_bindings.so"], check=True)
    # vLLM imports FlashAttention even where attention is Triton's.
    (kit / "vllm/vllm/vllm_flash_attn/_vllm_fa3_C.py").touch()
    for files, pattern, replacement in EDITS:
        edit(kit, files, pattern, replacement)


if __name__ == "__main__":
    main()
