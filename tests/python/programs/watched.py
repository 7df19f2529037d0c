"""One rank that brackets its work through the Python API."""

import collwatch
from harness import RANK, WORLD_SIZE
from rig import COUNT, FLOAT32, Communicator, Gpu

ALL_REDUCE = collwatch.Op(collwatch.OpKind.ALL_REDUCE, COUNT, FLOAT32)


class Watched:
    def __init__(self, communicator="world", **settings):
        self.gpu = Gpu()
        self.comm = Communicator(self.gpu, communicator)
        collwatch.init(**settings)
        self.group = None

    def register(self, **options):
        self.group = collwatch.Group("world", RANK, WORLD_SIZE, global_ranks=range(WORLD_SIZE), **options)
        return self

    def all_reduce(self):
        with self.group.work(self.gpu.stream, ALL_REDUCE) as work:
            self.comm.all_reduce()
        return work


def stuck_work(gpu, group):
    """Work that lasts until gpu.release()."""
    with group.work(gpu.stream, collwatch.Op(collwatch.OpKind.CUSTOM)):
        gpu.spin()
