"""The few settings that the hooks read by themselves."""

from __future__ import annotations

import os
from urllib.parse import unquote_to_bytes

# Holds the settings of `collwatch run`, secrets aside, for launchers that pass on only NCCL's variables.
CARRIER = "NCCL_COLLWATCH"


def carried() -> dict[str, str]:
    """Every variable that may travel to another host. Those that are not set are empty."""
    entries = (entry.partition("=") for entry in os.environ.get(CARRIER, "").split(",") if entry)
    return {f"COLLWATCH_{name}": os.fsdecode(unquote_to_bytes(value.replace("+", "%"))) for name, _, value in entries}


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip() or carried().get(variable, "")


def is_disabled() -> bool:
    return setting("COLLWATCH_DISABLE").strip(" \t\r\n\xa0\"'").lower() in ("1", "true", "yes", "on")
