"""Take deleted documents off a cluster's disks. Lucene only marks them, until it merges."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from searchlab.cluster.client.connection import Connection
from searchlab.cluster.writing.write_lock import WriteLock

log = logging.getLogger(__name__)

_MERGE_SECONDS = 24 * 3600.0


@contextmanager
def erasing(lock: WriteLock) -> Iterator[None]:
    """Erase what the block deletes, and all that was deleted or replaced before."""
    has_recent_writes = _keeps_history(lock.connection)
    yield
    log.info("The cluster is rewriting the segments that hold deleted documents.")
    for request in lock.connection.request, lock.ledger.request:
        request("POST", "_flush", force=True)  # It empties the log of writes.
        request("POST", "_forcemerge", only_expunge_deletes=True, reply_seconds=_MERGE_SECONDS)
        request("POST", "_refresh")
    if has_recent_writes and _count_deleted(lock.connection):
        log.warning(
            "The cluster keeps what was written in the last minute, so deleted text may still be "
            "on its disks; `compact` erases it after that."
        )


def _keeps_history(connection: Connection) -> bool:
    """No merge drops a write until each replica's lease has moved past it, every 30 seconds."""
    [stats] = connection.request("GET", "_stats/docs", level="shards")["indices"].values()
    return any(
        lease["retaining_seq_no"] <= copy["seq_no"]["max_seq_no"]
        for copies in stats["shards"].values()
        for copy in copies
        for lease in copy["retention_leases"]["leases"]
    )


def _count_deleted(connection: Connection) -> int:
    return int(connection.request("GET", "_stats/docs")["_all"]["total"]["docs"]["deleted"])
