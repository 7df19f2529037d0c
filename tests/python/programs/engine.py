"""An inference engine that has never heard of collwatch. Rank 1 skips the third replay."""

from harness import RANK, idle, main, show, start_clock
from rig import Communicator, Gpu


def skip_replay():
    gpu = Gpu()
    comm = Communicator(gpu)
    gpu.begin_capture()
    gpu.fill()
    comm.all_reduce()
    executable = gpu.instantiate(gpu.end_capture())
    for _ in range(2):
        gpu.replay(executable)
        show(sum=gpu.read())
    start_clock()
    if RANK == 1:
        idle()
    gpu.replay(executable)
    gpu.synchronize()


main(globals())
