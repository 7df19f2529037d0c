"""No mark makes one stream wait for another, however few hardware queues the GPU has."""

import pytest
from support.scenario import assert_clean, variants

PROGRAMS = [
    "compute_beside_waiting_collectives",
    "compute_beside_waiting_replays",
    "receives_posted_before_the_send",
]


@pytest.mark.parametrize("program", PROGRAMS)
@variants(
    "way, connections",
    [("bare", 1), ("preload", 1), ("preload", 2), ("preload", 4), ("preload", None), ("api", 1)],
    ("plugin", 1),
)
def test_work_overlaps_as_it_does_unwatched(scenario, program, way, connections):
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": connections, "COLLWATCH_TIMEOUT": 20}
    assert_clean(scenario(program, ranks=2, way=way, env=env))
