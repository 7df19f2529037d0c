"""Dead links between hosts made of namespaces. The TCP is real; the collectives, and NCCL's warning, are simulated."""

import json
import re

import pytest
from support import hosts
from support.network import Network
from support.scenario import ENDED_BY_COLLWATCH, simulated
from support.training import Training

pytestmark = [simulated, pytest.mark.slow, pytest.mark.skipif(bool(hosts.why_not()), reason=str(hosts.why_not()))]

LIMITS = ["--warn", 3, "--timeout", 12]


@pytest.fixture
def network(launch):
    return Network(launch, 3)


@pytest.fixture
def training(launch):
    return Training(launch)


@pytest.fixture
def start(build, network, python, training):
    def start(*options, warnings=None):
        command, ranks = (
            [build.command, "run", *LIMITS, *options, "--", *python("links", "ring", *network.addresses)],
            [],
        )
        for rank, host in enumerate(network.nodes):
            env = {
                "RANK": rank,
                "WORLD_SIZE": 3,
                "COLLWATCH_JOB": "ring",
                "SIM_NCCL_WARNING": (warnings or {}).get(rank),
            }
            ranks.append(host.start(command, env))
        training.advance(5)
        return ranks

    return start


@pytest.fixture
def verdict_after(build, launch):
    def verdict_after(ranks):
        assert [rank.wait().code for rank in ranks] == [ENDED_BY_COLLWATCH] * len(ranks)
        # Whichever rank gave up first is not named for that.
        assert not [rank for rank in ranks if re.search(r"rank \d \(.*\) has failed|culprit", rank.stderr)]
        verdict = json.loads(launch.run([build.command, "diagnose", "--json", launch.records]).stdout)
        assert verdict["kind"] == "transport"
        return verdict

    return verdict_after


def links(verdict):
    return sorted(f"{link['from']} {link['to']}" for link in verdict.get("links", []))


def test_a_host_that_loses_its_carrier_is_excluded(network, start, training, verdict_after):
    ranks = start()
    network.unplug(network.nodes[1])
    training.post("stall")
    verdict = verdict_after(ranks)
    assert links(verdict) == ["node0 node1", "node1 node0", "node1 node2", "node2 node1"]
    assert verdict["remedy"] == {"action": "exclude", "hosts": ["node1"]}
    assert all("port eth0 of node1 (rank 1) is down" in rank.lines("verdict")[-1] for rank in ranks)


def test_the_other_hosts_are_enough_where_the_store_is_lost_too(network, start, training, verdict_after):
    ranks = start("--store", network.start_redis())
    network.drop(network.nodes[1])
    training.post("stall")
    assert verdict_after(ranks)["remedy"] == {"action": "exclude", "hosts": ["node1"]}
    for rank in ranks[0], ranks[2]:
        assert rank.lines("verdict")[-1].endswith("data is stuck from node0 to node1, and from node2 to node1")
        assert "Take out of service: node1\n" in rank.stderr


@pytest.mark.release
def test_a_host_that_stops_reading_is_no_dead_link(start, training, verdict_after):
    ranks = start()
    training.post("stop-reading-1")
    training.post("stall")
    verdict = verdict_after(ranks)
    assert (links(verdict), verdict["remedy"]) == ([], {"action": "retry"})


@pytest.mark.release
def test_nccl_names_the_peers_that_an_adapter_gave_up_on(network, start, training, verdict_after):
    warning = (
        "NET/IB: Got completion from peer {}<40000> with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0"
    )
    ranks = start(warnings={rank: warning.format(network.addresses[rank + 1]) for rank in (0, 1)})
    training.post("stall")
    verdict = verdict_after(ranks)
    assert (links(verdict), verdict["remedy"]["hosts"]) == (["node0 node1", "node1 node2"], ["node1"])
