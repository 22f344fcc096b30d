"""Spread work that releases the GIL over the cores."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")
_MOST_THREADS = 8  # The work is bound by memory, so more would gain little.


def usable_cores() -> int:
    can_be_limited = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if can_be_limited else os.cpu_count() or 1


def map_in_threads(function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    if len(arguments[0]) < 2:
        return list(map(function, *arguments))
    from concurrent.futures import ThreadPoolExecutor  # Most searches never need it.

    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        return list(pool.map(function, *arguments))
