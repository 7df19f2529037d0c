"""The adapter on real PyTorch, with no GPU."""

import json
import re
import sys

import pytest
from support.build_tree import REPO

pytestmark = pytest.mark.simulator_only


@pytest.fixture
def installed(build, launch, program):
    """Variables under which a program can import collwatch itself."""
    return {"PYTHONPATH": f"{launch.env['PYTHONPATH']}:{build.file('lib/collwatch/python')}"}


@pytest.mark.parametrize("how", ["run", "enable"])
def test_init_process_group_has_a_deadline(launch, program, watched, installed, build, how):
    command = program("gloo", "peer_never_joins", how)
    if how == "run":
        process = launch.run(watched(command, timeout=1))
    else:
        process = launch.run(command, installed | {"COLLWATCH_TIMEOUT": 1})
    assert process.code == 75
    assert process.value("started_early") == "False"
    assert build.library.samefile(process.value("plugin"))
    assert "init_process_group" in process.lines("timeout")[0]
    assert "collwatch [rank 1]: timeout: " in process.stderr


@pytest.mark.parametrize("variable", ["RANK", "COLLWATCH_RANK"])
def test_a_blank_rank_gives_way_to_the_argument(launch, program, watched, variable):
    process = launch.run(watched(program("gloo", "peer_never_joins", "run"), timeout=1), {variable: " "})
    assert "collwatch [rank 1]: timeout: " in process.stderr


def test_new_group_has_a_deadline(launch, program, watched):
    job = launch(watched(program("gloo", "peer_skips_new_group")), ranks=2)
    assert job[0].wait().code == 75
    assert "new_group" in job[0].lines("timeout")[0]


def test_the_progress_timeout_spares_work_that_cannot_be_seen(launch, program, watched):
    job = launch(watched(program("gloo", "trains_with_ddp", 8), **{"progress-timeout": 5}), ranks=2)
    assert job.wait().codes == [0, 0]
    assert "DistributedDataParallel calls gloo from C++" in job.stderr


def test_ddp_on_gloo_is_warned_of_only_if_it_stands_still(launch, program, watched):
    stuck, busy = (
        launch(watched(program("gloo", "ddp_goes_on_or_stops", fault), warn=2), ranks=2) for fault in ("loader", "none")
    )
    stuck[0].wait_for(r"warning: unknown: .*finished nothing(.*\n)+.* in ddp_goes_on_or_stops")
    assert busy.wait().codes == [0, 0]
    assert "finished nothing" not in busy.stderr


def test_destroy_process_group_has_a_deadline(launch, program, watched):
    process = launch.run(watched(program("gloo", "teardown_blocks"), timeout=3))
    assert process.code == 75
    assert "destroy_process_group" in process.lines("timeout")[0]


def test_pytorchs_errors_pass_through(launch, program, watched):
    process = launch.run(watched(program("gloo", "errors_pass_through")))
    assert "twice" in process.value("twice")
    assert (process.value("unknown"), process.value("pending")) == ("TypeError", "0")


@pytest.mark.parametrize("trouble", [{"COLLWATCH_LIBRARY": "/missing/libcollwatch.so.1"}, {"COLLWATCH_WARN": "soon"}])
def test_trouble_in_collwatch_is_one_note(launch, program, build, trouble):
    path = f"{build.file('lib/collwatch/python/bootstrap')}:{launch.env['PYTHONPATH']}"
    process = launch.run(program("gloo", "trains_alone"), trouble | {"PYTHONPATH": path})
    assert (process.code, process.value("done")) == (0, "True")
    (note,) = process.lines("note")
    assert "not watched" in note
    assert next(iter(trouble.values())) in note


@pytest.mark.parametrize(("plugin", "cause"), [(None, "had already started"), ("libother.so", "libother.so")])
def test_the_adapter_says_when_it_cannot_see_collectives(launch, program, installed, plugin, cause):
    process = launch.run(program("gloo", "plugin_comes_too_late"), installed | {"NCCL_PROFILER_PLUGIN": plugin})
    assert process.value("plugin") == str(plugin)
    (note,) = process.lines("note")
    assert "collectives are not watched" in note
    assert cause in note


def test_the_rank_is_not_passed_on_to_children(launch, program, watched):
    assert launch.run(watched(program("gloo", "identity_stays_private"))).value("inherited") == "False"


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_data_loader_workers_are_inert(launch, program, watched, context):
    process = launch.run(watched(program("gloo", "data_loader", context)), timeout=170)
    assert (process.code, process.value("total"), process.value("watching")) == (0, "280", "True")
    if context == "spawn":
        assert process.value("go_in_workers") == "False"
    assert not process.lines("warning")


def test_forked_ranks_are_watched(launch, program, watched):
    process = launch.run(watched(program("gloo", "fork_workers")))
    assert (process.code, process.value("watching")) == (0, "True")


def test_pytorchs_record_of_the_calls_is_kept_and_nothing_is_imported_for_it(launch, program, watched):
    process = launch.run(watched(program("gloo", "calls_are_handed_over"), timeout=5), {"TORCH_FR_BUFFER_SIZE": 100})
    assert (process.code, process.value("imported_compiler")) == (75, "False")
    (record,) = launch.records.rglob("*.collwatch")
    assert re.search(
        rb'"calls":\[{"op":{"kind":"all_reduce".*?"count":7.*?"calls_are_handed_over"', record.read_bytes()
    )


def test_the_timeout_follows_pytorchs_upwards(launch, program, watched):
    process = launch.run(watched(program("gloo", "timeouts_asked_for")))
    # gloo's 30 minutes hold during its own call; those of an NCCL group hold for good, a barrier's until it returns.
    minutes = [seconds / 60 for seconds in json.loads(process.value("asked"))]
    assert minutes == [30, 9, 60, 120, 180, 120, 240, 300, 360, 480, 600]


def test_a_timeout_given_to_collwatch_holds(launch, program, installed):
    assert launch(program("gloo", "explicit_timeout_holds"), env=installed).wait().codes == [75]


def test_the_training_example(launch, installed, tmp_path):
    job = launch([sys.executable, REPO / "examples/python/train.py"], ranks=2, env=installed).wait()
    assert (job.codes, job[1].value("weight"), job.lines("note")) == ([0, 0], "2.0", [])
    assert (tmp_path / "checkpoint.pt").exists()
