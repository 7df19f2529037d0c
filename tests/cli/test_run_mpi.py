"""collwatch run in front of a real Open MPI, whose remote shell here is a local one with a clean environment."""

import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("ompi_info"), reason="needs Open MPI")

REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
exec env -i PATH="$PATH" HOME="$HOME" REMOTE=yes sh -c "$*"
"""
WORKER = """
echo "remote=$REMOTE"; echo "mine=$MINE"
echo "timeout=$COLLWATCH_TIMEOUT"; echo "plugin=$NCCL_PROFILER_PLUGIN"
"""


@pytest.fixture
def mpirun(build, launch, tmp_path):
    agent = tmp_path / "remote-shell"
    agent.write_text(REMOTE_SHELL)
    agent.chmod(0o755)
    settings = {
        "OMPI_MCA_plm_rsh_agent": agent,
        "PRTE_MCA_plm_ssh_agent": agent,
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        "MINE": "kept",
    }

    def mpirun(*arguments, **env):
        launcher = ["mpirun", "--host", "127.0.0.2", "-np", 1, *arguments, "sh", "-c", WORKER]
        process = launch.run([build.command, "run", "--timeout", "7", "--", *launcher], settings | env)
        assert (process.code, process.value("remote")) == (0, "yes")
        return process

    return mpirun


@pytest.mark.parametrize(
    ("arguments", "env", "mine"),
    [([], {}, ""), (["-x", "MINE"], {}, "kept"), ([], {"OMPI_MCA_mca_base_env_list": "MINE"}, "kept")],
)
def test_variables_reach_a_remote_worker(mpirun, arguments, env, mine):
    process = mpirun(*arguments, **env)
    assert process.value("timeout") == "7"
    assert "libcollwatch" in process.value("plugin")
    assert process.value("mine") == mine


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["--mca", "mca_base_env_list", "MINE"], {}),
        (["--tune", "tune"], {}),
        ([], {"OMPI_MCA_mca_base_param_files": "parameters"}),
    ],
)
def test_the_users_own_list_still_works(mpirun, tmp_path, arguments, env):
    (tmp_path / "tune").write_text("-x MINE\n")
    (tmp_path / "parameters").write_text("mca_base_env_list=MINE\n")
    process = mpirun(*arguments, **env)
    assert process.value("mine") == "kept"
    assert "its own list" in process.stderr
