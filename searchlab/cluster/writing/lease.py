"""A lock across machines: a row of the ledger, which its holder rewrites every second.

A waiter takes over a row that it has seen unchanged for a while. Each side times that by its own
clock, so no two clocks are compared.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from time import monotonic, sleep
from typing import TypeVar
from uuid import uuid4

from searchlab.cancellation import CancelledWorkError, cancellable
from searchlab.cluster.client.connection import ConflictError, Connection, Json, NotFoundError
from searchlab.cluster.writing.ledger import LOCK, Ledger, drop, put, value_of
from searchlab.errors import BusyError, SearchlabError

log = logging.getLogger(__name__)

Item = TypeVar("Item")

RENEW_SECONDS = 1.0
EXPIRY_SECONDS = 10.0
_POLL_SECONDS = 0.1


class Lease:
    def __init__(self, connection: Connection, name: str, activity: str, lost: Event) -> None:
        self._address, self._ledger = connection.address, Ledger(connection)
        self._name, self._activity = name, activity
        self._holder = uuid4().hex
        self._lost = lost
        self._safe_until = 0.0  # No waiter can take over before then.
        self._renewing, self._ended = Lock(), Event()
        self._keeper = Thread(target=self._keep, daemon=True)

    def check(self) -> None:
        """Call it before each write. It asks the cluster only if the renewals have stalled."""
        if monotonic() > self._safe_until:
            self._renew()
        if self._lost.is_set():
            raise self.loss()

    def guarding(self, writes: Iterable[Item]) -> Iterator[Item]:
        for write in writes:
            self.check()
            yield write

    def loss(self) -> BusyError:
        return BusyError(
            f"This process lost its lock on {self._address}, and has stopped; "
            "run it again when no other is writing there."
        )

    def acquire(self, seconds: float) -> None:
        """It gives up after so many seconds, once it has seen that the holder lives."""
        start = since = monotonic()
        seen, is_alive, has_told = None, False, False
        while True:
            row = self._ledger.row(LOCK, self._name)
            if row and _guard(row) != seen:
                seen, since, is_alive = _guard(row), monotonic(), seen is not None
            if not row or value_of(row) == self._holder or monotonic() - since > EXPIRY_SECONDS:
                if self._write(row):
                    return
            elif is_alive and 0 <= seconds < monotonic() - start:
                raise BusyError(
                    f"Another process is {self._activity} the index at {self._address}; "
                    "try again when it is done."
                )
            if not has_told and (has_told := monotonic() - start > 2 * RENEW_SECONDS):
                log.info(
                    "Waiting for the lock on %s; that of a killed process expires in %g seconds.",
                    *(self._address, EXPIRY_SECONDS),
                )
            sleep(_POLL_SECONDS)

    def start_renewing(self) -> None:
        self._keeper.start()

    def stop_renewing(self) -> None:
        self._ended.set()
        self._keeper.join()

    def release(self) -> None:
        with suppress(SearchlabError):  # It will expire.
            if row := self._own_row():
                self._ledger.write([drop(LOCK, self._name, _guard(row))])

    def _keep(self) -> None:
        while not (self._ended.wait(RENEW_SECONDS) or self._lost.is_set()):
            with suppress(SearchlabError):  # If the fault lasts, `check` reports it.
                self._renew()

    def _renew(self) -> None:
        """A write that was resent may conflict with itself, so only the row can tell of a loss."""
        with self._renewing:
            while row := self._own_row():
                if self._write(row):
                    return
            self._lost.set()

    def _own_row(self) -> Json | None:
        with suppress(NotFoundError):
            row = self._ledger.row(LOCK, self._name)
            return row if row and value_of(row) == self._holder else None
        return None

    def _write(self, row: Json | None) -> bool:
        """False if the row is no longer as it was seen."""
        started, action = monotonic(), put(LOCK, self._name, self._holder)
        condition: Json = {"op_type": "create"}
        if row:
            condition = {"if_seq_no": row["_seq_no"], "if_primary_term": row["_primary_term"]}
        try:
            self._ledger.request("PUT", f"_doc/{action.key}", action.body, **condition)
        except ConflictError:
            return False
        self._safe_until = started + EXPIRY_SECONDS / 2
        return True


@contextmanager
def leased(connection: Connection, name: str, activity: str, seconds: float) -> Iterator[Lease]:
    """The ledger must exist. A negative time waits for good.

    If the lease is lost, the block's work is cancelled, and with it any write that awaits a retry.
    """
    with cancellable() as lost:
        lease = Lease(connection, name, activity, lost)
        lease.acquire(seconds)
        lease.start_renewing()
        try:
            yield lease
        except CancelledWorkError:
            if lost.is_set():
                raise lease.loss() from None
            raise
        finally:
            lease.stop_renewing()
            lease.release()


def _guard(row: Json) -> tuple[int, int]:
    return row["_seq_no"], row["_primary_term"]
