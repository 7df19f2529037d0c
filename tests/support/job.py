"""Jobs of several ranks, each test with a store and a record folder of its own."""

import socket
import sys
import time

from support.process import PATIENCE, Process


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(command, ranks):
    """The Python command, with its ranks on this host."""
    place = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *place, *command[1:]]


class Job(list):
    """The processes of one launch, in rank order."""

    def __init__(self, rendezvous):
        super().__init__()
        self.rendezvous = rendezvous

    def post(self, name):
        """Lets every rank past support::await(name)."""
        (self.rendezvous / name).touch()

    def wait_for(self, pattern):
        """Waits until every rank has printed it."""
        return [process.wait_for(pattern) for process in self]

    def wait(self, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        for process in self:
            process.wait(max(0.0, deadline - time.monotonic()))
        return self

    @property
    def codes(self):
        return [process.code for process in self]

    @property
    def stdout(self):
        return "".join(process.stdout for process in self)

    @property
    def stderr(self):
        return "".join(process.stderr for process in self)

    def lines(self, label):
        return [line for process in self for line in process.lines(label)]

    def signal(self, number):
        for process in self:
            process.signal(number)


class Launcher:
    """In an `env`, a value of None removes the variable."""

    def __init__(self, machine, folder):
        self.store = folder / "store"
        self.records = folder / "records"
        self.env = machine.environment()
        self.env.update(COLLWATCH_STORE=str(self.store), COLLWATCH_RECORD_DIR=str(self.records))
        self.machine = machine
        self.folder = folder
        self._processes = []

    def __call__(self, command, ranks=1, env=None, rank_env=None):
        """Starts `ranks` copies of `command`. `rank_env` maps a rank to variables of its own."""
        rendezvous = self.folder / f"rendezvous-{len(self._processes)}"
        rendezvous.mkdir()
        shared = {
            "WORLD_SIZE": ranks,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": free_port(),
            "RENDEZVOUS_DIR": rendezvous,
        }
        job = Job(rendezvous)
        for rank in range(ranks):
            place = {"RANK": rank, **self.machine.placement(rank, ranks)}
            own = (rank_env or {}).get(rank, {})
            job.append(self.start(command, shared | place | (env or {}) | own, f"rank{rank}"))
        return job

    def start(self, command, env=None, name="process"):
        """Starts one process that is no rank."""
        merged = self.env | (env or {})
        variables = {key: str(value) for key, value in merged.items() if value is not None}
        log = self.folder / f"{len(self._processes)}-{name}"
        self._processes.append(Process(command, variables, log, cwd=self.folder))
        return self._processes[-1]

    def run(self, command, env=None, timeout=PATIENCE):
        """Runs one process that is no rank, to its end."""
        return self.start(command, env).wait(timeout)

    def transcript(self):
        return "\n".join(process.transcript() for process in self._processes)

    def close(self):
        for process in self._processes:
            process.kill()
