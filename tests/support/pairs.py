"""Compares measurements that were taken in turns."""

import statistics


def ratio(own: list[float], bare: list[float]) -> str:
    low, median, high = statistics.quantiles(mine / theirs for mine, theirs in zip(own, bare))
    return f"{median:.3f}x (quartiles {low:.3f} to {high:.3f})"
