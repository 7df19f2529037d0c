"""A job that runs well without collwatch runs the same with it."""

import re

import pytest

# Each shape's exit codes, so that two runs cannot agree by failing alike.
SHAPES = {
    "replays": [0, 0],
    "one_rank_saves_slowly": [0, 0],
    "one_rank_outlives_the_other": [0, 0],
    "spare_receive": [0, 0],
    "spare_receive_beside_a_long_kernel": [0, 0],
    "forked_workers": [0, 0],
    "saver_outlives_its_rank": [0, 0],
    "other_programs": [5, 5],
    "calls_that_a_stop_would_cut": [0, 0],
    "preempted": [143, 143],
    "stopped_for_a_while": [0, 0],
    "own_errors": [1, -10],
    "looks_at_itself": [0, 0],
}


def outcome(job, folder):
    job.wait()
    return {
        "codes": job.codes,
        "stdout": job.stdout,
        "stderr": re.sub(r"(?m)^collwatch\b.*\n(  .*\n)*", "", job.stderr),
        "files": {path.name: path.read_bytes() for path in folder.iterdir()},
    }


@pytest.mark.parametrize("shape", SHAPES)
def test_a_healthy_job_has_the_same_codes_output_and_files(build, launch, python, shape):
    """The short warn has the slow shapes diagnosed and inspected too."""
    runs = []
    for name, front in {"bare": [], "defaults": ["run", "--"], "suspicious": ["run", "--warn=1", "--"]}.items():
        folder = launch.folder / name
        folder.mkdir()
        command = [*([build.command, *front] if front else []), *python("healthy", shape, folder)]
        runs.append((launch(command, ranks=2, env={"SIM_TRANSPORT": "nvlink"}), folder))
    bare, *watched = [outcome(*run) for run in runs]
    assert bare["codes"] == SHAPES[shape]
    assert watched == [bare, bare]
    assert all(job.lines("watching") for job, _ in runs[1:])
