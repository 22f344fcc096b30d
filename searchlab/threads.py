"""Spread work that releases the GIL over the cores."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")
_MOST_THREADS = 8  # The work is bound by memory, so more would gain little.
_BINDING_VARIABLES = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"

# What a thread enters while it needs no GIL for long. A server then lets another search begin.
outside_python = ContextVar[Callable[[], AbstractContextManager[None]]](
    "outside_python", default=nullcontext
)


def usable_cores() -> int:
    can_be_limited = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0) | _openmp_cores()) if can_be_limited else os.cpu_count() or 1


def use_any_core() -> None:
    """For a new thread, which inherits the binding that OpenMP may have given the main one."""
    if cores := _openmp_cores():
        os.sched_setaffinity(0, cores)


def _openmp_cores() -> set[int]:
    """With one of these variables, importing torch binds a thread to the first of these cores."""
    if not hasattr(os, "sched_getaffinity") or not any(map(os.getenv, _BINDING_VARIABLES)):
        return set()
    import ctypes

    cores: set[int] = set()
    if hasattr(openmp := ctypes.CDLL(None), "omp_get_num_places"):
        for place in range(openmp.omp_get_num_places()):
            numbers = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, numbers)
            cores.update(numbers)
    return cores


def map_in_threads(
    function: Callable[..., Result], *arguments: Sequence[Any], most: int = _MOST_THREADS
) -> list[Result]:
    if min(len(arguments[0]), most) < 2:
        return list(map(function, *arguments))
    from concurrent.futures import ThreadPoolExecutor  # Most searches never need it.

    with ThreadPoolExecutor(min(usable_cores(), most), initializer=use_any_core) as pool:
        return list(pool.map(function, *arguments))
