"""Create an index and its ledger, and choose their shards and replicas."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

from searchlab.cluster.client.connection import Connection, Json, RejectedError
from searchlab.cluster.schema import Settings, new_index
from searchlab.cluster.writing.ledger import Ledger
from searchlab.cluster.writing.write_lock import WriteLock, has_index, sole_writer
from searchlab.errors import BusyError, UsageError

log = logging.getLogger(__name__)

DEFAULT_SHARDS = 3
_MOST_SHARDS = 1024  # OpenSearch's limit


@dataclass(frozen=True)
class Layout:
    """None keeps what the index has."""

    shards: int | None = None
    replicas: int | None = None

    def __post_init__(self) -> None:
        if self.shards is not None and not 1 <= self.shards <= _MOST_SHARDS:
            raise UsageError(f"An index has from 1 to {_MOST_SHARDS:,} shards, not {self.shards}.")
        if self.replicas is not None and self.replicas < 0:
            raise UsageError(f"An index has 0 or more replicas, not {self.replicas}.")

    @property
    def replication(self) -> Json:
        """By default there is one replica, as soon as there is a second node to hold it."""
        if self.replicas is None:
            return {"auto_expand_replicas": "0-1"}
        return {"auto_expand_replicas": False, "number_of_replicas": self.replicas}

    def check_shards(self, connection: Connection) -> None:
        if self.shards is None:
            return
        [found] = connection.request("GET", "_settings/index.number_of_shards").values()
        if (shards := int(found["settings"]["index"]["number_of_shards"])) != self.shards:
            raise UsageError(
                f"{connection.address} has {shards} shards, and keeps them; for {self.shards}, "
                "index its sources under another name."
            )

    def apply_replicas(self, lock: WriteLock) -> None:
        if self.replicas is not None:
            lock.connection.request("PUT", "_settings", self.replication)
            lock.ledger.request("PUT", "_settings", self.replication)


@contextmanager
def created(
    connection: Connection, settings: Settings, layout: Layout, seconds: float
) -> Iterator[WriteLock]:
    """The ledger comes first, since it holds the lock."""
    ledger = Ledger(connection)
    ledger.create(settings.index_id, layout.replication)
    with sole_writer(connection, seconds) as lease:
        if has_index(connection):
            raise BusyError(
                f"Another process has just made {connection.address}, so this one wrote nothing; "
                "run it again."
            )
        if ledger.index_id() != settings.index_id:  # It has served another index.
            ledger.reset(settings.index_id)
            ledger.request("PUT", "_settings", layout.replication)
        try:
            _create_index(connection, index_body(settings, layout))
        except RejectedError:
            if not has_index(connection):
                lease.stop_renewing()  # A renewal would make the ledger again.
                ledger.request("DELETE", "")
            raise
        _await_replicas(connection, ledger, layout)
        yield WriteLock(connection, lease, settings)


def index_body(settings: Settings, layout: Layout) -> Json:
    body = new_index(settings)
    body["settings"] |= layout.replication | {
        "number_of_shards": layout.shards or DEFAULT_SHARDS,
        # By default, erasing passes over a segment that has lost under a tenth of its documents.
        "merge.policy.expunge_deletes_allowed": 0,
    }
    return body


def _create_index(connection: Connection, body: Json) -> None:
    try:
        connection.request("PUT", "", body)
    except RejectedError as error:  # A request that was resent finds the index that it made.
        if not (error.kind == "resource_already_exists_exception" and has_index(connection)):
            raise


def _await_replicas(connection: Connection, ledger: Ledger, layout: Layout) -> None:
    """Until they have started, a node that dies takes its shards with it.

    It counts the copies, since an index never turns green with more of them than nodes.
    """
    path = f"/_cluster/health/{quote(connection.index)},{quote(ledger.name)}"
    try:
        nodes = connection.request("GET", path)["number_of_data_nodes"]
        copies = min(nodes, 2 if layout.replicas is None else layout.replicas + 1)
        shards = (layout.shards or DEFAULT_SHARDS) + 1  # The ledger has one.
        connection.request("GET", path, wait_for_active_shards=shards * copies, timeout="60s")
    except RejectedError as error:  # Asking takes a right that writing does not.
        if error.kind == "timeout":
            log.warning("Some replicas of %s have not started yet.", connection.address)
