"""What a cluster says of an index as a whole. Searches share it, so that each is one request."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.schema import Settings, read_settings

_FRESH_SECONDS = 1.0  # OpenSearch itself takes as long to show a write.

_last_write = 0.0


def note_write() -> None:
    """Call it after each change, so that this process's next search sees it."""
    global _last_write
    _last_write = time.monotonic()


@dataclass
class Description:
    mappings: dict[str, Json]  # of each index that the name stands for: an alias may have several
    settings: Settings | None  # None if searchlab did not make it
    size: int
    taken_at: float
    known: dict[Hashable, Any] = field(default_factory=dict)  # for `Snapshot.once`

    @property
    def is_fresh(self) -> bool:
        return _last_write < self.taken_at > time.monotonic() - _FRESH_SECONDS


def describe(connection: Connection, earlier: Description | None = None) -> Description:
    """It is the `earlier` one, with all that is known of it, if nothing has changed."""
    now = time.monotonic()
    # A node's own copy of the mapping can be read while the cluster has no manager.
    mappings = connection.mappings(local=True)
    counted = connection.search({"size": 0, "track_total_hits": True})
    size = counted["hits"]["total"]["value"]
    if earlier and (earlier.mappings, earlier.size) == (mappings, size):
        earlier.taken_at = now
        return earlier
    only = next(iter(mappings.values())) if len(mappings) == 1 else {}
    return Description(mappings, read_settings(only, connection.address), size, now)
