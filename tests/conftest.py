"""Fixtures for every test that runs the built product. --gpu swaps the simulator for a real GPU."""

import shutil

import pytest

pytest.register_assert_rewrite("support")

from support import selection  # noqa: E402
from support.build_tree import BuildTree  # noqa: E402
from support.job import Launcher, free_port  # noqa: E402
from support.machine import Machine  # noqa: E402
from support.scenario import Scenarios  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the real CUDA driver and NCCL")
    parser.addoption("--quick", action="store_true", help="run one variant of each test, and none that is slow")
    parser.addoption("--measure", action="store_true", help="with --gpu, run the frameworks' benchmarks, and no test")
    parser.addoption(
        "--release", action="store_true", help="run every variant, and the tests that are kept for a release"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "simulator_only: left out with --gpu")
    config.addinivalue_line("markers", "gpu_only: runs only with --gpu")
    config.addinivalue_line("markers", "measures: a benchmark, which runs only with --measure")
    config.addinivalue_line("markers", "slow: takes long or needs other software, so it is left out with --quick")
    config.addinivalue_line("markers", "release: rebuilds the product or needs Slurm, so it runs only with --release")


def pytest_collection_modifyitems(config, items):
    chosen = selection.choose(config, items)
    config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
    items[:] = chosen


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    selection.refuse_skip(item.config, report)
    launcher = getattr(item, "funcargs", {}).get("launch")
    if report.failed and launcher:
        report.sections.append(("processes", launcher.transcript()))
    return report


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    figures = [f"{report.head_line}: {name} = {value}" for report in reports for name, value in report.user_properties]
    if figures:
        terminalreporter.section("measured")
        terminalreporter.line("\n".join(sorted(figures)))


@pytest.fixture(scope="session")
def build():
    return BuildTree.from_environment()


@pytest.fixture(scope="session")
def machine(request, build):
    return Machine.real() if request.config.getoption("--gpu") else Machine.simulated(build)


@pytest.fixture
def launch(machine, tmp_path):
    """Starts processes, and ends those that are left when the test does."""
    launcher = Launcher(machine, tmp_path)
    yield launcher
    launcher.close()


@pytest.fixture
def scenario(build, launch):
    return Scenarios(build, launch)


@pytest.fixture
def figure(request):
    """figure(name, value) prints a measurement at the end of the run."""
    return lambda name, value: request.node.user_properties.append((name, value))


@pytest.fixture
def redis_server(launch):
    """A real server on loopback: a Process with a `url`."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    assert program, "install redis-server or valkey-server"
    # Another process can take the port before the server binds it.
    for _ in range(5):
        port = free_port()
        server = launch.start([program, "--bind", "127.0.0.1", "--port", port, "--save", ""])
        if server.wait_for("(Ready to accept)|already in use").group(1):
            server.url = f"redis://127.0.0.1:{port}"
            return server
    pytest.fail("found no free port for the server")
