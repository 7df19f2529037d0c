"""Stores that cannot be written, are shared with other users, or are full of old jobs."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from support.process import eventually
from support.scenario import ENDED_BY_COLLWATCH, TIMEOUT, assert_ended, printed_verdicts, simulated

pytestmark = simulated


def test_without_its_store_a_host_still_names_and_ends_its_culprit(scenario, launch):
    launch.store.write_text("a file, where the directory should be")
    job = scenario("absent_rank", 4, env={"TMPDIR": launch.folder})
    assert_ended(job)
    assert ("absent", [2]) in printed_verdicts(job.stderr)
    for process in job:
        assert len([note for note in process.lines("note") if "cannot use the store" in note]) == 1
        assert process.stderr.startswith(f"collwatch [rank {job.index(process)}]: note: cannot use")


def test_ranks_that_cannot_see_each_other_say_so_once(launch, python):
    apart = {rank: {"COLLWATCH_STORE": launch.folder / f"store{rank}"} for rank in range(3)}
    job = launch(python("jobs", "idles"), ranks=3, env={"COLLWATCH_WARN": 4}, rank_env=apart)
    job[0].wait_for("not all of the job's 3 processes are in the store")
    time.sleep(TIMEOUT)
    assert len(job.lines("note")) == 1


def test_expired_jobs_hold_nothing_up_and_are_swept(scenario, launch):
    expired = time.time() - 100 * 3600
    for number in range(3000):
        for folder in (
            launch.store / f"old.{number:016x}/ranks",
            launch.records / f"old.{number:016x}" / os.uname()[1],
        ):
            folder.mkdir(parents=True, mode=0o700)
            (folder / "rank0.pid4194300.0.collwatch").touch()
            for path in (*folder.iterdir(), folder):
                os.utime(path, (expired, expired))
    assert scenario.collwatch("health").stdout == "healthy: no watched process is running\n"
    job = scenario("absent_rank", 4, timeout=3 * TIMEOUT)
    assert_ended(job)
    assert {(kind, *ranks) for kind, ranks in printed_verdicts(job.stderr)} == {("absent", 2)}
    assert len(list(launch.store.iterdir())) < 3000


def test_a_replaced_rank_joins_the_new_generation(launch, python, scenario):
    env = {"COLLWATCH_FAULT_TOLERANT": 1, "COLLWATCH_JOB": "elastic", "COLLWATCH_TIMEOUT": 3 * TIMEOUT}
    job = launch(python("jobs", "replaced"), ranks=3, env=env)
    job[2].wait()
    place = {"RANK": 2, "WORLD_SIZE": 3, "RENDEZVOUS_DIR": job.rendezvous}
    job[2] = launch.start(python("jobs", "replacement"), env | place)
    assert job.wait().codes == [ENDED_BY_COLLWATCH] * 3
    assert job[2].lines("verdict")[0].startswith("absent: rank 1 ")
    assert [(culprit["rank"], culprit["kind"]) for culprit in scenario.diagnose()["culprits"]] == [(1, "absent")]


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")
def test_users_share_a_store_folder_and_a_job_name(build, launch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        common = Path(name)
        common.chmod(0o1777)
        for part in ("lib", "sim"):
            shutil.copytree(build.file(part), common / part)
        for program in ("collwatch", "scenario"):
            shutil.copy(build.program(program), common)
        env = {
            "COLLWATCH_STORE": common / "new/store",
            "COLLWATCH_RECORD_DIR": common / "records",
            "COLLWATCH_JOB": "train",
            "LD_LIBRARY_PATH": f"{common}/lib:{common}/sim",
            "SCENARIO_WAY": "api",
            "SCENARIO_TIMEOUT_MS": 60_000,
            "WORLD_SIZE": 4,
        }
        users = {
            uid: ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "env", "-C", "/"]
            for uid in (1001, 1002)
        }
        jobs = {}

        def pids(uid):
            status = launch.run([*users[uid], common / "collwatch", "status", "--json"], env).stdout
            return sorted(process["pid"] for process in json.loads(status or "{}").get("processes", []))

        for uid, become in users.items():
            (common / str(uid)).mkdir()
            os.chown(common / str(uid), uid, uid)
            own = env | {"RENDEZVOUS_DIR": common / str(uid)}
            jobs[uid] = launch([*become, common / "scenario", "absent_rank"], 4, own)
            eventually(lambda uid=uid: pids(uid) == sorted(process.pid for process in jobs[uid]), f"the job of {uid}")
        assert [job.lines("note") for job in jobs.values()] == [[], []]
        launch.close()
