"""Hosts made of namespaces, on a bridge that is itself in one, with real Slurm and Redis."""

import os
import signal
import subprocess

from support.process import eventually

HEAD_ADDRESS, REDIS_ADDRESS = "10.77.0.1", "10.77.0.2"
_NAMESPACES = ["--net", "--uts", "--pid", "--mount"]
_UNSHARE = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]

_SLURM_CONF = """
ClusterName=test
SlurmctldHost=head({head})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def why_not():
    """The reason that hosts cannot be made here, or None."""
    if os.geteuid() != 0 or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode != 0:
        return "making namespaces needs root, with CAP_SYS_ADMIN"
    return None


def address_of(node):
    return f"10.77.0.{10 + node}"


class Host:
    """`private` is a folder that every host has, and none shares. With a `cgroup`, that is the root of the host's."""

    def __init__(self, launch, name, private=None, cgroup=None):
        self.name = name
        join, more = [], []
        if cgroup:
            join, more = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "-"], ["--cgroup", "--ipc"]
        mounts = " && ".join(f"mount -t tmpfs none {folder}" for folder in ("/run", private) if folder)
        setup = f"hostname {name} && {mounts} && ip link set lo up && echo up && exec sleep 3600"
        process = launch.start([*join, *_UNSHARE, *more, "sh", "-c", setup], name=name)
        process.wait_for("^up")
        self.pid = int(subprocess.check_output(["pgrep", "--parent", str(process.pid)]))
        self._launch = launch
        self.enter = [*join, "nsenter", "--target", str(self.pid), *_NAMESPACES, *more]

    def start(self, command, env=None, cwd=None):
        return self._launch.start([*self.enter, "env", "--chdir", cwd or self._launch.folder, *command], env, self.name)

    def run(self, *command):
        return subprocess.run([*self.enter, *command], check=True, capture_output=True, text=True).stdout

    def lose_redis(self):
        self.run("ip", "route", "add", "blackhole", REDIS_ADDRESS)

    def lose_link(self):
        self.run("ip", "link", "set", "eth0", "down")

    def die(self):
        os.kill(self.pid, signal.SIGKILL)


class Network:
    """A head, which is also the login host, and some nodes."""

    def __init__(self, launch, nodes):
        self.private = launch.folder / "private"
        self.private.mkdir()
        launch.env.update(TMPDIR=self.private, SIM_FABRIC_DIR=launch.folder)
        self.head = Host(launch, "head", self.private)
        self.head.run("sh", "-c", "ip link add bridge type bridge && ip link set bridge up")
        for address in (HEAD_ADDRESS, REDIS_ADDRESS):
            self.head.run("ip", "address", "add", f"{address}/24", "dev", "bridge")
        self.nodes = [Host(launch, f"node{number}", self.private) for number in range(nodes)]
        for number, node in enumerate(self.nodes):
            ends = [node.name, "netns", str(self.head.pid), "type", "veth", "peer", "eth0", "netns", str(node.pid)]
            subprocess.run(["ip", "link", "add", *ends], check=True)
            self.head.run("ip", "link", "set", node.name, "master", "bridge", "up")
            node.run("sh", "-c", f"ip address add {address_of(number)}/24 dev eth0 && ip link set eth0 up")


class Cluster(Network):
    """A network under Slurm."""

    def __init__(self, launch, nodes):
        launch.env["SLURM_CONF"] = launch.folder / "slurm.conf"
        super().__init__(launch, nodes)
        self._start_slurm(launch.folder)

    def _start_slurm(self, folder):
        nodes = [f"NodeName={node.name} NodeAddr={address_of(i)} CPUs=4" for i, node in enumerate(self.nodes)]
        (folder / "slurm.conf").write_text(_SLURM_CONF.format(head=HEAD_ADDRESS, folder=folder, nodes="\n".join(nodes)))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{what}-file=/run/munge.{what}" for what in ("pid", "seed")]
        self.head.start(
            [
                "munged",
                "--foreground",
                "--force",
                f"--key-file={folder}/munge.key",
                f"--socket={folder}/munge.socket",
                *files,
            ]
        )
        eventually((folder / "munge.socket").exists, "munged")
        self.head.start(["slurmctld", "-D"]).wait_for("Running as primary")
        for node in self.nodes:
            node.start(["sh", "-c", "mkdir /run/slurmd && exec slurmd -D"])
        idle = f"{len(self.nodes)} idle"
        eventually(
            lambda: self.head.start(["sinfo", "-ho", "%D %T"]).wait().stdout.strip() == idle, "Slurm", interval=0.3
        )

    def start_redis(self):
        command = ["redis-server", "--bind", REDIS_ADDRESS, "--protected-mode", "no", "--save", ""]
        self.head.start(command).wait_for("Ready to accept")
        return f"redis://{REDIS_ADDRESS}"

    def running_jobs(self):
        return self.head.start(["squeue", "--noheader", "--format", "%i"]).wait().stdout.split()
