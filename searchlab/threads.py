"""Spread work that releases the GIL over the cores."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")
_MOST_THREADS = 8  # The work is bound by memory, so more would gain little.


def map_in_threads(function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    if len(arguments[0]) < 2:
        return list(map(function, *arguments))
    from concurrent.futures import ThreadPoolExecutor  # Most searches never need these.

    from searchlab.worker_process import usable_cores

    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        return list(pool.map(function, *arguments))
