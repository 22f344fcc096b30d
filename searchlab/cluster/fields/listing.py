"""List a field's distinct terms, if they are few enough to be tested one by one."""

from collections import Counter
from typing import Any

from searchlab.cluster.client.connection import Connection, Json

MOST_LISTED = 20_000
NO_HITS: Json = {"size": 0, "track_total_hits": False}


def list_terms(connection: Connection, field: str, pattern: str = "") -> dict[Any, int] | None:
    """Those that match a regular expression, each with its count. None if there are too many."""
    terms = first_terms(field, MOST_LISTED + 1, pattern)
    reply = connection.search({**NO_HITS, "aggs": {"terms": terms}})
    counts = counts_in(reply["aggregations"]["terms"])
    return counts if len(counts) <= MOST_LISTED else None


def first_terms(field: str, size: int, pattern: str = "", is_descending: bool = False) -> Json:
    """An aggregation. In the terms' own order, its counts are exact over all shards."""
    order = {"_key": "desc" if is_descending else "asc"}
    terms = {"field": field, "size": size, "shard_size": size, "order": order}
    return {"terms": terms | {"include": pattern} if pattern else terms}


def counts_in(aggregation: Json) -> dict[Any, int]:
    counts: Counter[Any] = Counter()
    for bucket in aggregation["buckets"]:
        counts[bucket["key"]] += bucket["doc_count"]  # 0.0 and -0.0 have a bucket each.
    return counts
