"""Ranks whose calls differ and finish, with a thread that stands in for PyTorch's record of them."""

import pickle
import threading
from ctypes import c_size_t

import collwatch
from collwatch._internal import internal
from harness import RANK, main, wait_for
from rig import FLOAT32, Communicator, Gpu, check, nccl

entries = []


def record(count, line):
    entries.append(
        {
            "process_group": ("1", "mesh_tp"),
            "collective_seq_id": len(entries) + 1,
            "profiling_name": "nccl:all_reduce",
            "input_sizes": [[count]],
            "input_dtypes": ["Float"],
            "frames": [{"name": "forward", "filename": "/job/model.py", "line": line}],
        }
    )


def offer():
    dump = b""
    while internal("OfferDump")(dump, len(dump)) == 0:
        dump = pickle.dumps({"entries": entries}, protocol=2)


def differ_once(calls):
    collwatch.init()
    gpu = Gpu()
    internal("Name")(b"tp")
    comm = Communicator(gpu)
    record(0, 1)
    threading.Thread(target=offer, daemon=True).start()
    for call in range(int(calls)):
        count, line = (3, 30) if (RANK, call) == (2, 5) else (4, 20 if call == 5 else 10)
        record(count, line)
        check(nccl.ncclAllReduce(gpu.buffer, gpu.buffer, c_size_t(count), FLOAT32, 0, comm.handle, gpu.stream))
    gpu.synchronize()
    wait_for("over")


main(globals())
