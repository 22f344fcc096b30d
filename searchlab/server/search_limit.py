"""Limit how many searches run at once.

NumPy, SQLite and the kernels release the GIL hundreds of times in a search. When many threads wait
for it, each release is a thread switch, and together those cost more than the search.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from threading import Event, Lock
from time import monotonic

from searchlab.threads import outside_python


class SearchLimit:
    def __init__(self, slots: int = 2, patience: float = 0.05) -> None:
        """With two slots, one search can run Python while the other's kernel runs without the GIL.

        Once every search that holds a slot has run for `patience` seconds, others go ahead without
        one, so that a slow ranker never blocks a quick one.
        """
        self._slots = slots
        self._patience = patience
        self._deadline = monotonic() + patience
        self._lock = Lock()
        # The first ones hold the slots. A semaphore would let newcomers overtake those who wait.
        self._queue: deque[Event] = deque()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """A search lends it while it awaits its query's vector, so that queries can be batched."""
        admitted = Event()

        @contextmanager
        def lent() -> Iterator[None]:
            self._leave(admitted)
            try:
                yield
            finally:
                self._join(admitted)

        token = outside_python.set(lent)
        try:
            self._join(admitted)
            yield
        finally:
            outside_python.reset(token)
            self._leave(admitted)

    def _join(self, admitted: Event) -> None:
        admitted.clear()
        with self._lock:
            self._queue.append(admitted)
            self._admit()
        while not admitted.wait(self._deadline - monotonic()) and monotonic() < self._deadline:
            pass

    def _leave(self, admitted: Event) -> None:
        with self._lock:
            self._queue.remove(admitted)
            self._admit()

    def _admit(self) -> None:
        for admitted in islice(self._queue, self._slots):
            if not admitted.is_set():
                self._deadline = monotonic() + self._patience
                admitted.set()
