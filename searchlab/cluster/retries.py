"""When a failed request is sent again, and when it is given up."""

from random import uniform
from time import monotonic, sleep

from searchlab.cancellation import stop_if_cancelled

PATIENCE_SECONDS = 30.0  # A replica is promoted within a few.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Backoff:
    """Pauses that double, with jitter so that clients which failed together do not return so."""

    def __init__(self, seconds: float | None = None) -> None:
        self._deadline = monotonic() + (seconds or PATIENCE_SECONDS)
        self._pause = _FIRST_PAUSE

    def wait(self) -> bool:
        """False, at once, if the time is up."""
        if monotonic() > self._deadline:
            return False
        sleep(self._pause * uniform(0.5, 1))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        stop_if_cancelled()
        return True
