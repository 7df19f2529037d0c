"""Which tests a run takes, and which of them may be skipped."""

import os
import zlib


def way_of(item):
    """The parameter that names a way in, with the store if that varies too."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return next((name for name in ("way", "setup") if name in parameters), None)


def two_ways(items):
    """Of a scenario's variants, keeps one on the preload and one other. The choice differs between scenarios."""
    scenarios = {}
    for item in items:
        if (name := way_of(item)) and "/scenarios/" in item.nodeid:
            others = {key: value for key, value in item.callspec.params.items() if key != name}
            scenarios.setdefault(f"{item.originalname} {others}", []).append(item)
    dropped = set()
    for scenario, variants in scenarios.items():
        preloads = [item for item in variants if item.callspec.params[way_of(item)].startswith("preload")]
        turn = zlib.crc32(scenario.encode())
        for kind in (preloads, [item for item in variants if item not in preloads]):
            dropped.update(item for at, item in enumerate(kind) if at != turn % len(kind))
    return [item for item in items if item not in dropped]


def first_variants(items):
    first = {}
    for item in items:
        if not item.get_closest_marker("slow") and "redis_server" not in item.fixturenames:
            first.setdefault(item.nodeid.partition("[")[0], item)
    return list(first.values())


def choose(config, items):
    on_gpu = config.getoption("--gpu")
    items = [item for item in items if not item.get_closest_marker("simulator_only" if on_gpu else "gpu_only")]
    items = [item for item in items if bool(item.get_closest_marker("measures")) == config.getoption("--measure")]
    if on_gpu or config.getoption("--release"):
        return items
    items = [item for item in items if not item.get_closest_marker("release")]
    return first_variants(items) if config.getoption("--quick") else two_ways(items)


def refuse_skip(config, report):
    """As root, build.sh has installed all that the simulator's tests need, so a skip would hide something."""
    if report.skipped and os.geteuid() == 0 and not config.getoption("--gpu") and not config.getoption("--quick"):
        report.outcome, report.longrepr = "failed", f"skipped, which is not expected here: {report.longrepr[-1]}"
