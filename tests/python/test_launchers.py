"""Real launchers that say little in the environment, with the simulated GPU."""

import importlib.util
import secrets
import shutil
import sys

import pytest
from support import hosts
from support.job import free_port
from support.scenario import ENDED_BY_COLLWATCH, TIMEOUT, printed_verdicts, simulated
from support.training import Training

pytestmark = [simulated, pytest.mark.slow]


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


@pytest.fixture
def run(build):
    return [build.command, "run", "--timeout", 3 * TIMEOUT, "--"]


@pytest.fixture
def training(launch):
    return Training(launch)


@pytest.fixture
def hang_rank_1(scenario, training):
    """Checks that there is one job of numbered ranks, and returns its name."""

    def hang():
        training.advance(30)
        status = scenario.status()
        assert sorted(process["rank"] for process in status["processes"]) == [0, 1, 2]
        training.post("hang-1")
        return status["job"]

    return hang


def assert_named(scenario, output):
    assert ("absent", [1]) in printed_verdicts(output)
    assert [culprit["rank"] for culprit in scenario.diagnose()["culprits"]] == [1]


@pytest.mark.skipif(not shutil.which("mpiexec.hydra"), reason="needs MPICH")
@pytest.mark.parametrize("inside", [True, False], ids=["mpiexec collwatch run", "collwatch run mpiexec"])
def test_mpich_starts_one_job_of_numbered_ranks(launch, python, run, scenario, hang_rank_1, inside):
    mpiexec = ["mpiexec.hydra", "-launcher", "fork", "-hosts", "127.0.0.1,127.0.0.2", "-n", 3]
    job = launch.start([*([*mpiexec, *run] if inside else [*run, *mpiexec]), *python("trainer", "train")])
    assert hang_rank_1().startswith("mpi-")
    assert_named(scenario, job.wait().stderr)


@needs("jax")
def test_jax_started_by_hand_forms_one_job(launch, python, run, scenario, hang_rank_1):
    address = f"127.0.0.1:{free_port()}"
    env = {"COORDINATOR": address, "TEST_WORLD_SIZE": 3, "JAX_PLATFORMS": "cpu"}
    ranks = [launch.start([*run, *python("trainer", "under_jax")], env | {"TEST_RANK": rank}) for rank in range(3)]
    assert hang_rank_1().startswith("jax-")
    assert ENDED_BY_COLLWATCH in [rank.wait().code for rank in ranks]
    assert_named(scenario, "".join(rank.stderr for rank in ranks))


@needs("ray")
@pytest.mark.skipif(bool(hosts.why_not()), reason=str(hosts.why_not()))
def test_ray_gives_its_workers_the_drivers_settings(launch, python, run, scenario, hang_rank_1):
    """Ray listens widely and leaves daemons, so it gets a host of its own."""
    host = hosts.Host(launch, "ray", "/mnt")
    unwatched = {"COLLWATCH_STORE": None, "COLLWATCH_RECORD_DIR": None}
    launch.env.update(HOME="/mnt", RAY_TMPDIR="/mnt", RAY_USAGE_STATS_ENABLED=0, RAY_DEDUP_LOGS=0)
    # Workers that start ahead of the job are never used, and can crash inside Ray.
    launch.env.update(RAY_enable_worker_prestart=0, RAY_prestart_worker_first_driver=0)
    launch.env["RAY_AUTH_TOKEN"] = secrets.token_hex()
    options = ["--head", "--block", "--num-cpus=3", "--include-dashboard=false", "--object-store-memory=100000000"]
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--node-ip-address=127.0.0.2", *options]
    host.start(start, unwatched).wait_for("Ray runtime started")
    driver = host.start([*run, *python("ray_driver", "127.0.0.2:6379")])
    assert hang_rank_1().startswith("ray-")
    assert driver.wait().code != 0
    assert_named(scenario, driver.stderr)
