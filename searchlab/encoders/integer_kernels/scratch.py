"""Memory that a thread's kernels reuse from block to block."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

Scratch = TypeVar("Scratch")


class PerThread(threading.local, Generic[Scratch]):
    """A decorator that keeps each thread's latest result until the thread ends.

    A kernel leaves the caches cold, and then making its many small arrays again is slow.
    """

    def __init__(self, allocate: Callable[..., Scratch]) -> None:
        self._latest = lru_cache(maxsize=1)(allocate)  # Each thread runs this anew.

    def __call__(self, *sizes: int) -> Scratch:
        return self._latest(*sizes)
