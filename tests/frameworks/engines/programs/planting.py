"""Plants the fault TEST_FAULT in the rank TEST_CULPRIT, some steps after the test has said so."""

import os
import signal
import time
from pathlib import Path

FAULT = os.environ.get("TEST_FAULT", "")
_steps = 0


def is_culprit(rank: int) -> bool:
    return str(rank) in os.environ.get("TEST_CULPRIT", "").split(",")


def fetch_adapter() -> None:
    time.sleep(3600)  # sleeps


def allocate() -> None:
    raise MemoryError("with the words of a request")  # raises


def at_load(rank: int) -> None:
    if FAULT == "load" and is_culprit(rank):
        fetch_adapter()


def at_step(rank: int) -> str:
    """Returns the fault at the step that it is for, if that is one which the caller has to plant."""
    global _steps
    if not FAULT or not is_culprit(rank) or not Path("plant").exists():
        return ""
    _steps += 1
    # The first step of a request reads the prompt, and the later ones replay a graph.
    if _steps != int(os.environ.get("TEST_STEP", 5)):
        return ""
    if FAULT == "sleep":
        fetch_adapter()
    elif FAULT == "raise":
        allocate()
    elif FAULT in ("stop", "kill"):
        os.kill(os.getpid(), signal.Signals[f"SIG{FAULT.upper()}"])
    return FAULT
