"""The fields by which an update finds a document, and tells whether it has changed."""

from collections.abc import Iterator
from hashlib import sha256

from searchlab.cluster.client.connection import Connection, Json

DIGEST, ORIGIN_DIGEST, FILE, SOURCE = "digest", "origin_digest", "file", "source"
MAPPING: Json = {
    DIGEST: {"type": "object", "enabled": False},
    ORIGIN_DIGEST: {"type": "keyword", "doc_values": False},
    FILE: {"type": "long"},  # its number in the ledger
    SOURCE: {"type": "long"},
}
_PAGE = 10_000


def digest_of(*texts: str) -> str:
    """No text has a surrogate, so these cannot run into each other."""
    return sha256(b"\xff".join(map(str.encode, texts))).hexdigest()[:32]


def count_by(connection: Connection, field: str) -> Iterator[tuple[int, int]]:
    """How many documents each file, or each source, has. No count is stored, so none can drift."""
    reply = connection.search({"size": 0, "aggs": {"last": {"max": {"field": field}}}})
    page = {"terms": {"field": field, "size": _PAGE}}
    # Each request has its own range of numbers, so the cluster visits a document only once.
    for start in range(0, int(reply["aggregations"]["last"]["value"] or 0), _PAGE):
        query = {"range": {field: {"gt": start, "lte": start + _PAGE}}}
        reply = connection.search({"size": 0, "query": query, "aggs": {"page": page}})
        for bucket in reply["aggregations"]["page"]["buckets"]:
            yield bucket["key"], bucket["doc_count"]
