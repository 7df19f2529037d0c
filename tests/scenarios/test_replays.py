"""Hangs and healthy work inside graph replays, with default and with exact marks."""

import shutil
from pathlib import Path

import pytest
from support.build_tree import REPO
from support.scenario import assert_clean, assert_ended, assert_timed_out, lateness, variants

MARKS = {"default": {}, "exact": {"COLLWATCH_EXACT": "1"}}
EVERY = [(way, marks) for way in ("api", "plugin", "preload") for marks in MARKS]


def every_way_and_marks(*on_gpu):
    return variants("way, marks", on_gpu, *(row for row in EVERY if row not in on_gpu))


def graph_named(name, way):
    """Only a hook knows a graph's name."""
    return f'graph "{name}"' if way == "api" else "graph "


@every_way_and_marks(*EVERY)
def test_a_skipped_replay_is_seen(scenario, figure, way, marks):
    job = scenario("skipped_replay 10", ranks=2, way=way, env=MARKS[marks])
    assert_timed_out(job[0], graph_named("decode", way), "replay 10")
    figure("seconds from deadline to exit", lateness(job[0]))
    assert_ended(job)
    assert scenario.blamed() == ("absent", [1])


@every_way_and_marks(("preload", "default"))
def test_a_hang_is_seen_with_replays_queued_behind_it(scenario, way, marks):
    job = scenario("skipped_replay 50", ranks=2, way=way, env=MARKS[marks])
    assert_timed_out(job[0], graph_named("decode", way), "replay 10")


@every_way_and_marks(("api", "default"))
def test_back_to_back_replays_are_no_timeout(scenario, way, marks):
    job = scenario("back_to_back_replays", ranks=2, way=way, timeout=1, env=MARKS[marks] | {"COLLWATCH_WARN": "off"})
    assert_clean(job)


@every_way_and_marks(("preload", "default"))
def test_replayed_and_eager_collectives_count_alike(scenario, way, marks):
    assert_clean(scenario("replay_against_eager", ranks=2, way=way, env=MARKS[marks]))


@variants("marks", ["default"], "exact")
def test_a_graph_without_nccl_is_watched_through_the_hook(scenario, marks):
    job = scenario("custom_all_reduce_spins", env=MARKS[marks])
    assert_timed_out(job[0], 'graph "custom"', "replay 3")


@every_way_and_marks(("api", "default"), ("preload", "exact"))
def test_many_graphs_are_counted_and_forgotten(scenario, machine, way, marks):
    graphs, rounds = (100, 2) if machine.is_gpu else (500, 3)
    job = scenario(f"many_graphs {graphs}", ranks=2, way=way, env=MARKS[marks] | {"SCENARIO_ROUNDS": rounds})
    assert_clean(job)
    if not machine.is_gpu:
        assert len({line for line in job[0].stdout.splitlines() if line.startswith("pinned=")}) == 1


@every_way_and_marks(("api", "default"), ("plugin", "default"), ("preload", "default"))
def test_a_hang_on_the_first_of_two_branches_is_seen(scenario, way, marks):
    job = scenario("parallel_branches", ranks=2, way=way, env=MARKS[marks])
    assert_timed_out(job[0], 'group "first"', "replay 2")
    assert not any('group "second"' in line for line in job.lines("timeout"))


def compile_cuda(launch, folder, name, *flags):
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    source = Path(__file__).with_name(f"{name}.cu")
    assert launch.run([nvcc, "-arch=native", "-cudart=static", source, "-o", folder / name, *flags]).code == 0
    return folder / name


@pytest.mark.gpu_only
def test_unusual_graphs_and_a_device_reset_are_counted_right(build, launch, tmp_path):
    library = [
        f"-I{REPO}/include",
        f"-L{build.library.parent}",
        "-lcollwatch",
        f"-Xlinker=-rpath={build.library.parent}",
    ]
    program = compile_cuda(launch, tmp_path, "unusual_cuda", *library)
    for way in ({}, {"COLLWATCH_EXACT": "1"}, {"LD_PRELOAD": build.preload}):
        job = launch([program], 1, {"COLLWATCH_TIMEOUT": "1", **way})
        assert_clean(job)
        assert job[0].value("reset") == "ok"


@pytest.mark.gpu_only
def test_a_program_with_the_static_runtime_is_watched_unmodified(build, launch, machine, tmp_path, figure):
    program = compile_cuda(launch, tmp_path, "static_runtime", "-l:libnccl.so.2", f"-L{machine.library_dir or '.'}")

    # Long enough for the first collective to connect.
    timeout = 6
    job = launch([build.command, "run", "--timeout", f"{timeout}s", "--", program], ranks=2)
    assert_timed_out(job[0], "replay 10", timeout=timeout)
    figure("seconds from deadline to exit", lateness(job[0], timeout))
    assert lateness(job[0], timeout) < 1.0
    assert_ended(job)
