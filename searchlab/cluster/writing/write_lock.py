"""The one way to change a cluster's index: check that it is ours, and lock it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from searchlab.cluster.client.connection import Connection, NotFoundError
from searchlab.cluster.description import note_write
from searchlab.cluster.schema import Settings, new_name, read_settings
from searchlab.cluster.writing.lease import Lease, leased
from searchlab.cluster.writing.ledger import Ledger
from searchlab.errors import SearchlabError, UsageError
from searchlab.store.transaction import LOCK_SECONDS


class WriteLock:
    """Its holder may write documents and the ledger, through `lease.guarding`, and settings."""

    def __init__(self, connection: Connection, lease: Lease, settings: Settings) -> None:
        self.connection, self.lease, self.settings = connection, lease, settings
        self.ledger = Ledger(connection)

    def check_index(self) -> None:
        """The lock does not keep a user from deleting the index, or from making another there."""
        address, found = self.connection.address, None
        with suppress(NotFoundError):
            found = read_settings(self.connection.mappings().get(address.index, {}), address)
        if not (found and found.index_id == self.settings.index_id):
            raise SearchlabError(
                f"{address} was deleted while this ran; to index there again, first delete any "
                "index that a late write has made under that name."
            )

    def refresh(self) -> None:
        """Let searches see all that was written."""
        self.check_index()
        self.connection.request("POST", "_refresh")

    def commit(self, **changes: Any) -> None:
        """Show readers all that was written, under a new commit name and with these settings."""
        self.refresh()
        settings = replace(self.settings, commit=new_name(), **changes)
        self.lease.check()
        self.connection.request("PUT", "_mapping", {"_meta": settings.as_meta()})
        self.settings = settings
        note_write()


@contextmanager
def write_lock(connection: Connection, seconds: float = LOCK_SECONDS) -> Iterator[WriteLock]:
    """It waits so many seconds for another writer, or for good if they are negative."""
    writable_settings(connection)
    with sole_writer(connection, seconds) as lease:
        yield WriteLock(connection, lease, own_settings(connection))


@contextmanager
def sole_writer(connection: Connection, seconds: float) -> Iterator[Lease]:
    try:
        with leased(connection, "writer", "writing to", seconds) as lease:
            yield lease
    finally:
        note_write()  # A failed writer may have changed something too.


def writable_settings(connection: Connection) -> Settings:
    """Call it before taking any lease, since it makes sure that the ledger is this index's."""
    settings, ledger = own_settings(connection), Ledger(connection)
    if ledger.index_id() != settings.index_id:
        raise SearchlabError(
            f"{connection.address} has lost its ledger {ledger.name}, so it can only be searched; "
            "restore both from one snapshot, or index its sources under another name."
        )
    return settings


def own_settings(connection: Connection) -> Settings:
    """Raises NotFoundError if there is no index, and refuses one that searchlab did not make."""
    address, mappings = connection.address, connection.mappings()
    if list(mappings) != [connection.index]:
        raise UsageError(f"{address} is an alias; to write, give the name of an index.")
    if settings := read_settings(mappings[connection.index], address):
        return settings
    raise UsageError(f"searchlab did not make {address}, and so will only read it.")


def has_index(connection: Connection) -> bool:
    try:
        own_settings(connection)
    except NotFoundError:
        return False
    return True
