"""Time rivals in turns, so that a machine's changing load falls on all of them alike."""

import gc
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median


def read_jsonl(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def race(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each job's seconds in each round. The order of the jobs reverses every round."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for number in range(rounds):
        for name in list(jobs)[:: -1 if number % 2 else 1]:
            gc.collect()
            start = time.perf_counter()
            jobs[name]()
            seconds[name].append(time.perf_counter() - start)
    return seconds


def rate(work: float, seconds: list[float]) -> str:
    return f"{work / median(seconds):,.0f}"


def speedup(ours: list[float], theirs: list[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
