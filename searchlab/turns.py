"""Let threads that are busy in Python run one after another.

numpy, SQLite and the kernels release the GIL hundreds of times in a search. If another thread
waits for it, each of those is a switch of threads, and together they cost more than the search.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, get_ident
from time import monotonic

from searchlab.cancellation import stop_if_cancelled

_PATIENCE = 0.03  # Nobody waits for a turn that has lasted so many seconds.


class Turns:
    def __init__(self, patience: float = _PATIENCE) -> None:
        self._patience = patience
        self._lock = Lock()
        self._holder: int | None = None
        self._since = monotonic()

    @contextmanager
    def taken(self) -> Iterator[None]:
        """This is for speed alone: beside a slow holder, a thread goes on without its turn."""
        self._take()
        try:
            stop_if_cancelled()
            yield
        finally:
            self._give()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Around a long call that does not need the GIL."""
        was_held = self._give()
        yield
        if was_held:
            self._take()
        stop_if_cancelled()

    def _take(self) -> None:
        while not self._lock.acquire(timeout=max(self._time_left(), 0)):
            if self._time_left() <= 0:
                return
        self._holder, self._since = get_ident(), monotonic()

    def _time_left(self) -> float:
        return self._since + self._patience - monotonic()

    def _give(self) -> bool:
        if is_held := self._holder == get_ident():
            self._holder = None
            self._lock.release()
        return is_held


TURNS = Turns()
