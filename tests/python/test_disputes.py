"""A mismatch that has finished is shown with each side's line."""

import pytest

pytestmark = pytest.mark.simulator_only


# After 300 calls, only the checksums are left of the one that differs.
@pytest.mark.parametrize("calls", [8, 300])
def test_a_finished_mismatch_has_its_lines_live_and_afterwards(build, launch, python, calls):
    job = launch([build.command, "run", "--warn=4", "--", *python("disputes", "differ_once", calls)], ranks=3)
    job[0].wait_for("next: ")
    job.post("over")
    assert job.wait().codes == [0, 0, 0]
    for text in job[0].stderr, launch.run([build.command, "diagnose", launch.records]).stdout:
        assert "all_reduce of 4 x float32 on ranks 0, 1, called at /job/model.py:20 in forward" in text
        assert "all_reduce of 3 x float32 on rank 2, called at /job/model.py:30 in forward" in text
