"""Times `collwatch diagnose` against PyTorch's torchfrtrace on the same generated dumps.

The job is tensor- and data-parallel, and one rank stops before a tensor all_gather. Each dump is a
full ring buffer with stack frames, as PyTorch writes by default. Both tools must name that rank.
"""

import argparse
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TENSOR_SIZE = 8
LAYERS = 12
FRAMES = [{"name": f"forward_{depth}", "filename": f"/model/layer_{depth}.py", "line": depth} for depth in range(8)]
# One training step: group, operation, and whether its input and its output hold a share for each member.
LAYER = [("tensor", "_all_gather_base", False, True), ("tensor", "_reduce_scatter_base", True, False)]
STEP = LAYER * LAYERS + [("data", "all_reduce", False, False), ("world", "all_reduce", False, False)]


@dataclass
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: str


def groups_of(rank: int, ranks: int) -> dict[str, tuple[str, list[int]]]:
    first = rank - rank % TENSOR_SIZE
    return {
        "world": ("0", list(range(ranks))),
        "data": (str(1 + rank % TENSOR_SIZE), list(range(rank % TENSOR_SIZE, ranks, TENSOR_SIZE))),
        "tensor": (str(1 + TENSOR_SIZE + rank // TENSOR_SIZE), list(range(first, first + TENSOR_SIZE))),
    }


def dump_of(rank: int, ranks: int, culprit: int, entries: int) -> dict[str, Any]:
    """The culprit stops at the start of the last step. Every other host issues that whole step."""
    groups = groups_of(rank, ranks)
    steps = entries // len(STEP)
    last_step = (steps - 1) * len(STEP)
    # Outside the culprit's tensor group, a rank gets as far as the data all_reduce.
    finished = last_step if rank // TENSOR_SIZE == culprit // TENSOR_SIZE else last_step + len(STEP) - 2
    issued = last_step if rank == culprit else steps * len(STEP)

    status = {group: {"last_enqueued_collective": 0, "last_completed_collective": 0} for group in groups}
    records = []
    for index in range(issued):
        group, operation, whole_input, whole_output = STEP[index % len(STEP)]
        name, members = groups[group]
        status[group]["last_enqueued_collective"] += 1
        status[group]["last_completed_collective"] += index < finished
        created = 1_800_000_000_000_000_000 + index * 1_000_000
        records.append(
            {
                "frames": list(FRAMES),
                "record_id": index,
                "pg_id": list(groups).index(group),
                "process_group": (name, group),
                "collective_seq_id": status[group]["last_enqueued_collective"],
                "p2p_seq_id": 0,
                "op_id": status[group]["last_enqueued_collective"],
                "profiling_name": sys.intern("nccl:" + operation),
                "time_created_ns": created,
                "input_sizes": [[4096 * (len(members) if whole_input else 1)]],
                "input_dtypes": ["BFloat16"],
                "output_sizes": [[4096 * (len(members) if whole_output else 1)]],
                "output_dtypes": ["BFloat16"],
                "state": "completed" if index < finished else "scheduled",
                "time_discovered_started_ns": None,
                "time_discovered_completed_ns": created + 500_000 if index < finished else None,
                "retired": index < finished,
                "timeout_ms": 600_000,
                "is_p2p": False,
            }
        )
    return {
        "version": "2.10",
        "pg_config": {name: {"name": name, "desc": group, "ranks": str(m)} for group, (name, m) in groups.items()},
        "pg_status": {str(local_id): status[group] for local_id, group in enumerate(groups)},
        "entries": records,
    }


def measure(command: list[str]) -> Measurement:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode != 0:
        sys.exit(f"{command[0]} ended with code {process.returncode}:\n{text[-2000:]}")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collwatch", default=str(Path(__file__).resolve().parents[2] / "build/bin/collwatch"))
    parser.add_argument("--torchfrtrace", default=shutil.which("torchfrtrace"))
    parser.add_argument("--ranks", type=int, default=1024, help=f"a multiple of {TENSOR_SIZE}")
    parser.add_argument("--entries", type=int, default=2000, help="in each dump; PyTorch keeps 2000 by default")
    args = parser.parse_args()
    if args.torchfrtrace is None:
        sys.exit("torchfrtrace is not on PATH: install PyTorch, or pass --torchfrtrace")
    if args.ranks % TENSOR_SIZE or args.ranks <= TENSOR_SIZE or args.entries < 2 * len(STEP):
        parser.error(f"--ranks must be a larger multiple of {TENSOR_SIZE}, and --entries at least {2 * len(STEP)}")

    culprit = args.ranks * 5 // 8 + 1
    with tempfile.TemporaryDirectory() as folder:
        size = 0
        for rank in range(args.ranks):
            dump = pickle.dumps(dump_of(rank, args.ranks, culprit, args.entries), protocol=2)
            size += Path(folder, f"trace_{rank}").write_bytes(dump)
        ours = [measure([args.collwatch, "diagnose", folder, "--json"]) for _ in range(3)]
        theirs = measure([args.torchfrtrace, folder])

    named = [c["rank"] for c in json.loads(ours[0].output)["culprits"]]
    if named != [culprit]:
        sys.exit(f"collwatch named {named}, and the culprit is {culprit}")
    if str(culprit) not in re.findall(r"missing ranks: \{(\d+)\}", theirs.output):
        sys.exit(f"torchfrtrace did not report rank {culprit} as missing:\n{theirs.output[-2000:]}")

    median = sorted(ours, key=lambda run: run.seconds)[1]
    print(f"{args.ranks} dumps of up to {args.entries} entries, {size / 2**20:.0f} MiB, {os.cpu_count()} cores")
    for name, run in (("collwatch diagnose", median), ("torchfrtrace", theirs)):
        print(f"{name:20}{run.seconds:8.2f} s {run.cpu_seconds:8.2f} s of CPU {run.peak_mib:6.0f} MiB")
    print(f"{'ratio':20}{theirs.seconds / median.seconds:8.1f}   {theirs.cpu_seconds / median.cpu_seconds:8.1f}")


if __name__ == "__main__":
    main()
