"""A fork has only the thread that made it, so a lock that another thread held would stay held."""

import os
from threading import Lock
from typing import Protocol
from weakref import WeakSet


class Resettable(Protocol):
    def reset(self) -> None:
        """Forget what any thread holds or awaits."""


def reset_in_forks(shared: Resettable) -> None:
    _SHARED.add(shared)


class ForkSafeLock:
    """It is free in a fork. What it guards must be sound at whatever point its holder stops."""

    def __init__(self) -> None:
        self.reset()
        reset_in_forks(self)

    def reset(self) -> None:
        self._lock = Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _reset_all() -> None:
    for shared in _SHARED:
        shared.reset()


_SHARED = WeakSet[Resettable]()
os.register_at_fork(after_in_child=_reset_all)
