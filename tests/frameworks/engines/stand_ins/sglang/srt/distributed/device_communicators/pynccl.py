import rig


class PyNcclCommunicator:
    def __init__(self) -> None:
        self.gpu = rig.Gpu()
        self.comm = rig.Communicator(self.gpu)

    def all_reduce(self) -> None:
        self.comm.all_reduce()
