"""What `info` says of the storage of an index that searchlab made on a cluster."""

from searchlab.cluster.client.connection import Connection
from searchlab.cluster.schema import Settings
from searchlab.cluster.writing.ledger import Ledger
from searchlab.cluster.writing.ledger_tables import LedgerSources
from searchlab.cluster.writing.update_fields import SOURCE, count_by
from searchlab.store.snapshot import Inventory


def take_inventory(connection: Connection, settings: Settings) -> Inventory:
    """The sizes are of one copy, without replicas."""
    ledger = Ledger(connection)
    sizes = _segment_sizes(connection)
    segments, size = len(sizes), sum(sizes)
    if ledger.index_id() != settings.index_id:
        return Inventory(settings.format, 0, segments, size, {})
    counts = dict(count_by(connection, SOURCE))
    sources = {one.path: counts.get(one.number, 0) for one in LedgerSources(ledger).all()}
    return Inventory(settings.format, ledger.count("deletions"), segments, size, sources)


def _segment_sizes(connection: Connection) -> list[int]:
    """The cluster's own total is up to ten seconds old, so it would miss the last update."""
    indexes = connection.request("GET", "_segments")["indices"].values()
    copies = (copy for index in indexes for shard in index["shards"].values() for copy in shard)
    primaries = (copy["segments"] for copy in copies if copy["routing"]["primary"])
    return [one["size_in_bytes"] for found in primaries for one in found.values() if one["search"]]
