"""Hosts on a switch whose ports can fail."""

import subprocess

from support.hosts import Host
from support.job import Launcher

SWITCH_ADDRESS = "10.78.0.1"


class Network:
    def __init__(self, launch: Launcher, size: int) -> None:
        private = launch.folder / "private"
        private.mkdir()
        launch.env.update(TMPDIR=private, SIM_FABRIC_DIR=launch.folder)
        self.switch = Host(launch, "switch", private)
        self.switch.run("sh", "-c", f"ip link add name br up type bridge && ip address add {SWITCH_ADDRESS}/24 dev br")
        self.hosts = [Host(launch, f"node{number}", private) for number in range(size)]
        self.addresses = [f"10.78.0.{10 + number}" for number in range(size)]
        for host, address in zip(self.hosts, self.addresses, strict=True):
            ends = [host.name, "netns", str(self.switch.pid), "type", "veth", "peer", "eth0", "netns", str(host.pid)]
            subprocess.run(["ip", "link", "add", *ends], check=True)
            self.switch.run("ip", "link", "set", host.name, "master", "br", "up")
            host.run("sh", "-c", f"ip address add {address}/24 dev eth0 && ip link set eth0 up")

    def drop(self, host: Host) -> None:
        """The host's packets are lost, and its carrier stays."""
        self.switch.run("ip", "link", "set", host.name, "nomaster")

    def unplug(self, host: Host) -> None:
        self.switch.run("ip", "link", "set", host.name, "down")

    def start_redis(self) -> str:
        command = ["redis-server", "--bind", SWITCH_ADDRESS, "--protected-mode", "no", "--save", ""]
        self.switch.start(command).wait_for("Ready to accept")
        return f"redis://{SWITCH_ADDRESS}"
