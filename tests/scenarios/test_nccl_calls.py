"""The ways of calling NCCL that the preload and the profiler plugin have to follow."""

import pytest
from support.scenario import assert_clean, assert_ended, assert_timed_out, simulated, variants

unmodified = pytest.mark.parametrize("way", ["plugin", "preload"])

SOCKETS = {"SIM_TRANSPORT": "sockets"}
NVLINK = {"SIM_TRANSPORT": "nvlink"}
NO_LAUNCH_EVENTS = {"SIM_SYMMETRIC": "1"}
NEWEST = {"SIM_NCCL_VERSION": "23007"}
CALLS = {
    "grouped": ("grouped_calls", {}, "all_reduce"),
    "nested": ("nested_groups", {}, ""),
    "nested_transfers": ("nested_transfers", {}, "recv #14"),
    "sockets": ("sends_and_receives", SOCKETS, ""),
    "nvlink": ("sends_and_receives", NVLINK, ""),
    "split_into_kernels": ("grouped_calls", {"SIM_OPS_PER_KERNEL": 1}, ""),
    "no_launch_events": ("single_calls", NO_LAUNCH_EVENTS, "broadcast"),
    "newest_nccl": ("single_calls", NEWEST, "broadcast"),
}
# NCCL tells the plugin of these calls' launches or peers only afterwards.
BEYOND_THE_PLUGIN = ["nested", "nested_transfers", "sockets"]
ON_GPU = [
    ("grouped", "hang"),
    ("nested", "replay"),
    ("sockets", "hang"),
    ("sockets", "replay"),
    ("nested_transfers", "hang"),
]
ROWS = [
    (way, calls, ending)
    for way in ("plugin", "preload")
    for calls in CALLS
    for ending in ("hang", "replay")
    if way == "preload" or calls not in BEYOND_THE_PLUGIN
]


@variants("way, calls, ending", [r for r in ROWS if r[1:] in ON_GPU], *(r for r in ROWS if r[1:] not in ON_GPU))
def test_calls_are_counted_and_a_hang_in_them_is_seen(scenario, machine, way, calls, ending):
    if calls == "nested" and machine.nccl == (2, 21):
        pytest.skip("NCCL 2.21 faults by itself on transfers and a collective of one communicator in one group call")
    name, env, operation = CALLS[calls]
    job = scenario(f"{name} {ending}", ranks=2, way=way, env=env)
    assert_timed_out(job[0], operation, "replay 4" if ending == "replay" else "")
    assert_ended(job)
    assert [culprit["rank"] for culprit in scenario.diagnose()["culprits"]] == [1]


@simulated
@pytest.mark.parametrize("name", ["grouped_calls", "sends_and_receives", "single_calls"])
def test_the_api_counts_the_same_calls_alike(scenario, name):
    assert_clean(scenario(name, ranks=2))


@simulated
@unmodified
def test_a_call_that_nccl_refuses_is_no_timeout(scenario, way):
    assert_clean(scenario("refused_group_call", ranks=2, way=way))


@pytest.mark.parametrize("name", [*(CALLS[calls][0] for calls in BEYOND_THE_PLUGIN), "nonblocking_communicator"])
def test_what_the_plugin_cannot_follow_runs_on_and_is_not_fully_watched(scenario, name):
    job = scenario(name, ranks=2, way="plugin", env=SOCKETS | {"SCENARIO_UNCOUNTED": 1})
    assert_clean(job)
    assert all(any("is not watched: NCCL" in note for note in rank.lines("note")) for rank in job)


@variants("way", ["api", "preload"])
def test_a_nonblocking_communicator_is_watched(scenario, way):
    job = scenario("nonblocking_communicator hang", ranks=2, way=way)
    assert_timed_out(job[0], "all_reduce #7")


@simulated
@unmodified
def test_several_gpus_in_one_process(scenario, way):
    job = scenario("several_gpus_in_one_process", way=way, env={"SIM_DEVICES": 4})
    assert_timed_out(job[0], "all_reduce #5")
    verdict = scenario.diagnose()
    assert verdict["kind"] == "absent"
    assert [culprit["gpu"] for culprit in verdict["culprits"]] == [3]


@simulated
def test_an_old_nccl_is_reported_as_unwatched_by_the_plugin(scenario):
    job = scenario.run("checksum_of_results", "--attach=plugin", ranks=2, env={"SIM_NCCL_VERSION": "22703"})
    assert_clean(job)
    assert "2.28" in job[0].stderr


def test_results_are_the_same_bit_for_bit(scenario, machine):
    runs = [("bare", "0"), ("api", "0"), ("preload", "0"), ("preload", "1")]
    if machine.nccl >= (2, 28):
        runs.append(("plugin", "0"))
    jobs = [scenario("checksum_of_results", ranks=2, way=way, env={"COLLWATCH_EXACT": exact}) for way, exact in runs]
    for job in jobs:
        assert_clean(job)
    assert len({tuple(process.value("checksum") for process in job) for job in jobs}) == 1
