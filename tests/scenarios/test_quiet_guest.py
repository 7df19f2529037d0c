"""collwatch leaves its host process as it found it."""

import re
import shutil
import signal
import time

import pytest
from support.build_tree import REPO
from support.process import eventually
from support.scenario import WAYS, assert_clean, assert_ended, assert_timed_out, every_way, simulated, variants, way_in

OWN_EXIT_CODE = 7


def assert_no_leak(process):
    """Compares the two footprints that it printed. The Go runtime may start a spare thread or two."""
    early, late = (
        {name: int(count) for name, count in re.findall(r"(\w+):(\d+)", line)}
        for line in re.findall("footprint=.*", process.stdout)
    )
    room = {"threads": 4, "descriptors": 3, "events": 8, "pinned": 1}
    assert {name: (early[name], late[name]) for name in room if late[name] > early[name] + room[name]} == {}


@pytest.fixture
def second_copy(build, tmp_path):
    """The front and its Go library at another path, as in a wheel beside a system install."""
    folder = tmp_path / "copy"
    folder.mkdir()
    for library in build.library.parent.glob("libcollwatch*.so*"):
        shutil.copy(library, folder, follow_symlinks=False)
    return folder / build.library.name


@simulated
def test_forked_workers_are_inert_and_their_parent_stays_watched(scenario):
    assert_timed_out(scenario("workers_fork")[0], "all_reduce #2")


def test_a_child_forked_before_init_is_watched(scenario):
    job = scenario("launcher_forks_first").wait()
    assert job.codes == [0]
    assert len(job.lines("timeout")) == 1


@variants(
    "way, how",
    [("api", "at_once"), ("plugin", "at_once"), ("preload", "at_once")],
    *((way, how) for way in WAYS for how in ("slowly", "after_driver", "from_thread")),
)
def test_the_program_keeps_its_exit_code(scenario, way, how):
    job = scenario(f"exit_with_work_in_flight {how}", way=way).wait()
    assert job.codes == [OWN_EXIT_CODE]
    assert job.lines("timeout") + job.lines("device fault") == []


@simulated
class TestWithoutGpu:
    @pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGCHLD"])
    def test_sigwait_gets_its_signal(self, scenario, name):
        assert_clean(scenario(f"waits_for_signal {name}"))

    @pytest.mark.parametrize("name", ["SIGPROF", "SIGCHLD", "SIGURG", "SIGPIPE", "SIGTERM"])
    def test_handlers_run_only_on_the_hosts_threads(self, scenario, name):
        assert_clean(scenario(f"handles_signal {name}"))

    @pytest.mark.parametrize("name", ["SIGPROF", "SIGCHLD"])
    def test_handlers_may_interrupt_calls(self, scenario, name):
        assert_clean(scenario(f"interrupted_inside_calls {name}"))

    @pytest.mark.parametrize("handlers", ["default", "custom"])
    def test_dispositions_and_masks_are_unchanged(self, scenario, handlers):
        assert_clean(scenario(f"dispositions_unchanged {handlers}"))

    @pytest.mark.parametrize(
        "handler, code",
        [
            *((handler, 42) for handler in ("handled", "traced")),
            *((handler, -signal.SIGSEGV) for handler in ("unhandled", "ignored", "sent", "returning", "raising")),
        ],
    )
    def test_the_hosts_own_crash_stays_its_own(self, scenario, handler, code):
        job = scenario(f"host_crashes {handler}").wait()
        assert (job.codes, job.stderr) == ([code], "")

    @pytest.mark.parametrize("state", ["closed", "broken_pipe"])
    def test_a_lost_stderr_does_not_end_the_host(self, scenario, state):
        assert_clean(scenario(f"stderr_is_gone {state}", env={"COLLWATCH_ACTION": "report"}))

    def test_settings_are_read_when_collwatch_starts(self, scenario):
        [process] = scenario("setenv_after_start")
        assert_timed_out(process, "COLLWATCH_TIMEOUT is 1s", timeout=1)
        assert "collwatch [rank 5]: timeout: " in process.stderr

    def test_the_open_file_limit_is_unchanged(self, scenario):
        assert scenario("open_file_limit")[0].wait().value("limit") == "200"

    def test_a_tight_address_space_is_refused_and_never_fatal(self, scenario):
        started = []
        for mebibytes in (100, 500, 1000, 1250, 1500, 1750, 2000, 2250, 2500, 3000, 4000, 8000):
            job = scenario(f"address_space_limit {mebibytes}")
            assert_clean(job)
            started.append(job[0].value("started") == "1")
        assert started == sorted(started)
        assert (started[0], started[-1]) == (False, True)

    def test_the_library_opens_no_socket(self, scenario):
        assert_clean(scenario("opens_no_socket"))

    def test_only_the_header_and_the_plugin_are_exported(self, build, launch):
        listing = launch.run(["nm", "--dynamic", "--defined-only", build.library]).stdout
        exported = set(re.findall(r" [B-Z] (\w+)", listing))
        declared = set(re.findall(r"^\w[\w *]* (collwatch\w+)\(", (REPO / "include/collwatch.h").read_text(), re.M))
        assert {name for name in exported if not name.startswith(("ncclProfiler_v", "collwatchInternal"))} == declared
        assert "ncclProfiler_v5" in exported

    def test_no_library_links_cuda_or_nccl_or_can_be_unloaded(self, build, launch):
        for library in (build.library, build.file("lib/libcollwatch-go.so.1")):
            headers = launch.run(["readelf", "--dynamic", library]).stdout
            assert not re.search(r"NEEDED.*(cuda|nccl|stdc\+\+)", headers)
            assert "NODELETE" in headers

    @pytest.mark.parametrize("order", ["collwatch_first", "neighbour_first"])
    def test_a_second_go_library_works_beside_it(self, scenario, build, order):
        job = scenario(f"second_go_library {order}", env={"SCENARIO_LIBRARY": build.file("stubs/libneighbour.so")})
        assert_timed_out(job[0], "rendezvous")

    @pytest.mark.parametrize("order", ["linked_first", "copy_first"])
    def test_two_copies_share_one_registry(self, scenario, second_copy, order):
        job = scenario(f"two_copies {order}", env={"SCENARIO_LIBRARY": second_copy})
        assert_timed_out(job[0], "rendezvous")
        assert len(job.lines("timeout")) == 1


@simulated
def test_the_plugin_may_be_another_copy_than_the_linked_one(scenario, second_copy):
    job = scenario("eager_hang", ranks=2, way="plugin", env={"NCCL_PROFILER_PLUGIN": second_copy})
    assert_timed_out(job[0], "all_reduce #3")


@simulated
@every_way
def test_a_rank_on_gpu_3_gets_no_context_on_gpu_0(scenario, way):
    job = scenario("stays_on_its_gpu", 2, way, timeout=60, env={"LOCAL_RANK": 3, "COLLWATCH_WARN": "500ms"})
    assert_clean(job, tolerating=("warning", "verdict: device_stall: "))


@simulated
def test_nccl_may_unload_and_reload_the_plugin(build, launch):
    settings = {"NCCL_PROFILER_PLUGIN": build.library, "COLLWATCH_TIMEOUT": "3s"}
    job = launch([build.program("plugin_reload")], ranks=2, env=settings)
    assert_ended(job)
    assert job[0].lines("timeout")[0].startswith('all_reduce #3 in group "round40"')
    assert_no_leak(job[0])


@simulated
def test_a_hundred_restarts_leak_nothing_and_still_watch(scenario):
    [process] = scenario("many_restarts")
    assert_timed_out(process, "rendezvous")
    assert_no_leak(process)


@simulated
def test_a_clean_run_leaves_no_files(scenario, launch):
    assert_clean(scenario("checksum_of_results", ranks=2))
    assert [path for folder in (launch.store, launch.records) for path in folder.rglob("*") if path.is_file()] == []


@simulated
@pytest.mark.parametrize("place", ["export", "goroutine"])
def test_a_panic_turns_watching_off_and_the_host_runs_on(scenario, build, place):
    settings = {"LD_PRELOAD": build.file("faulty/libcollwatch.so"), "COLLWATCH_TEST_PANIC": place}
    job = scenario(f"survives_panic {place}", env=settings | {"COLLWATCH_TIMEOUT": "1s"})
    job.wait_for("^off=")
    eventually(lambda: scenario.collwatch("health").stdout.startswith("unwatched"), "health to show it")
    # Its work is stuck past the timeout, which nothing enforces any longer.
    time.sleep(1.5)
    job.post("go")
    assert_clean(job)
    assert len([line for line in job.lines("note") if re.search(r"\boff\b", line)]) == 1


@simulated
@pytest.mark.parametrize("exact", ["0", "1"], ids=["default", "exact"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sixteen_threads_run_clean_under_a_sanitizer(build, launch, sanitizer, exact):
    # Sanitizers need a fixed address layout on kernels with wide randomization.
    job = launch(["setarch", "-R", build.program(f"stress_{sanitizer}")], env={"COLLWATCH_EXACT": exact})
    assert_clean(job)
    assert job.stderr == ""
    assert job[0].value("counted") == job[0].value("ran")


@simulated
@every_way
def test_a_short_soak_counts_right_and_stays_flat(build, launch, way):
    assert_clean(launch([build.program("soak"), 20_000, 1_000], env=way_in(build, way, timeout=20)))
