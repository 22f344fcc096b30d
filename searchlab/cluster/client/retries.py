"""When a failed request is sent again, and when it is given up."""

from random import uniform
from time import monotonic, sleep

from searchlab.cancellation import stop_if_cancelled
from searchlab.cluster.client.faults import OverloadError, TransientError

PATIENCE_SECONDS = 30.0  # A replica is promoted within a few.
BULK_OVERLOAD_SECONDS = 300.0  # A cluster that is merging may shed writes for minutes.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Backoff:
    """Pauses that double, with jitter so that clients which failed together retry apart."""

    def __init__(self, is_bulk: bool) -> None:
        self._is_bulk = is_bulk
        self._start = monotonic()
        self._pause = _FIRST_PAUSE

    def wait(self, fault: TransientError) -> bool:
        """False, at once, if the time is up."""
        is_patient = self._is_bulk and isinstance(fault, OverloadError)
        if monotonic() - self._start > (BULK_OVERLOAD_SECONDS if is_patient else PATIENCE_SECONDS):
            return False
        sleep(self._pause * uniform(0.5, 1))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        stop_if_cancelled()
        return True
