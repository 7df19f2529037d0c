"""Core dumps of a GPU, for programs that stand in for the driver."""

import shutil
import struct
import subprocess
from pathlib import Path


def make_dump(folder: Path, kernel: str, elf_version: int = 1) -> Path:
    """A GPU's core dump with one grid, whose kernel is at address 0 of one module."""
    module, table, dump = (folder / f"{kernel}.{suffix}" for suffix in ("o", "table", "dump"))
    subprocess.run(["c++", "-c", "-xc++", "-", "-o", module], input=f"void {kernel}(int) {{}}", text=True, check=True)
    table.write_bytes(struct.pack("<5Q", 7, 7, 7, 0, 7))
    parts = [f"--add-section=.cudbg.relfimg.dev0.ctx0={module}", f"--add-section=.cudbg.gridtbl.dev0={table}"]
    shutil.copy(module, dump)
    with module.open("r+b") as header:
        header.seek(20)
        header.write(struct.pack("<I", elf_version))
    subprocess.run(["objcopy", *parts, dump], check=True)
    return dump
