"""A fork has only the thread that made it, so a lock that another thread held would stay held."""

import os
from threading import Lock
from weakref import WeakSet


class ForkSafeLock:
    """It is free in a fork. What it guards must be sound at whatever point its holder stops."""

    def __init__(self) -> None:
        self._lock = Lock()
        _LOCKS.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _free_all() -> None:
    for lock in _LOCKS:
        lock._lock = Lock()


_LOCKS = WeakSet[ForkSafeLock]()
os.register_at_fork(after_in_child=_free_all)
