"""Hosts on a switch whose ports can fail."""

from support import hosts
from support.job import Launcher


class Network(hosts.Network):
    def __init__(self, launch: Launcher, nodes: int) -> None:
        super().__init__(launch, nodes)
        self.addresses = [hosts.address_of(number) for number in range(nodes)]

    def drop(self, node: hosts.Host) -> None:
        """The node's packets are lost, and its carrier stays."""
        self.head.run("ip", "link", "set", node.name, "nomaster")

    def unplug(self, node: hosts.Host) -> None:
        self.head.run("ip", "link", "set", node.name, "down")

    start_redis = hosts.Cluster.start_redis
