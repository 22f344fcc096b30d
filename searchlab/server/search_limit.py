"""Limit how many searches run at once.

NumPy, SQLite and the kernels release the GIL hundreds of times in a search. When many threads wait
for it, each release is a thread switch, and together those cost more than the search.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Semaphore
from time import monotonic


class SearchLimit:
    def __init__(self, slots: int = 2, patience: float = 0.05) -> None:
        """With two slots, one search can run Python while the other's model runs without the GIL.

        Once every search that holds a slot has run for `patience` seconds, others go ahead without
        one, so that a slow ranker never blocks a quick one.
        """
        self._slots = Semaphore(slots)
        self._patience = patience
        self._deadline = monotonic() + patience

    @contextmanager
    def slot(self) -> Iterator[None]:
        has_slot = self._slots.acquire(blocking=False)
        while not has_slot and (seconds := self._deadline - monotonic()) > 0:
            has_slot = self._slots.acquire(timeout=seconds)
        if has_slot:
            self._deadline = monotonic() + self._patience
        try:
            yield
        finally:
            if has_slot:
                self._slots.release()
