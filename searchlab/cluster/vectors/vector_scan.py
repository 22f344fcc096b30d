"""Recall by vectors with no k-NN plugin: a script reads every passage's vector, exactly."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.cluster.clause import Clause
from searchlab.cluster.client.connection import Json
from searchlab.cluster.snapshot import ClusterSnapshot
from searchlab.cluster.vectors.vector_fields import HEADER_BYTES, SCALE, SPAN_BYTES

MOST_PER_SHARD = 500_000  # passages, which take a shard about a second for each query

_QUERIES_AT_ONCE = 8  # so that the reply comes in time
_PAGE = 10_000  # the most hits that a cluster gives at once
_SHIFT = 2  # A script's score may not be negative.

# Painless allows each call of a function a million turns of its loops. With the product in a
# function of its own, that is a million passages for a document, and not a million numbers.
_BEST_COSINE = f"""
double product(byte[] rows, int at, List query) {{
    double sum = 0;
    for (int i = 0, width = query.size(); i < width; i++) {{
        sum += (rows[at + 2 * i] & 255 | rows[at + 2 * i + 1] << 8) * (double) query.get(i);
    }}
    return sum;
}}
BytesRef rows = doc[params.field].value;
List query = params.query;
int end = rows.offset + rows.length, step = {SPAN_BYTES} + 2 * query.size();
double best = -Double.MAX_VALUE;
for (int at = rows.offset + {HEADER_BYTES + SPAN_BYTES}; at < end; at += step) {{
    best = Math.max(best, product(rows.bytes, at, query));
}}
return {_SHIFT} + best / {SCALE};
"""


def nearest(
    snapshot: ClusterSnapshot, field: str, among: Clause, queries: Floats, k: int
) -> list[tuple[Ints, Floats]]:
    """Each query's best k documents and their cosines. All those `among` must have passages."""
    found = []
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        stop_if_cancelled()
        bodies = [
            {**snapshot.id_request, **_scan(field, among, query), "size": min(k, _PAGE)}
            for query in queries[start : start + _QUERIES_AT_ONCE]
        ]
        for hits in _best_hits(snapshot, bodies, k):
            cosines = np.array([hit["_score"] - _SHIFT for hit in hits], np.float32)
            found.append((np.array(snapshot.meet(hits), np.int32), cosines))
    return found


def _scan(field: str, among: Clause, query: Floats) -> Json:
    script = {"source": _BEST_COSINE, "params": {"field": field, "query": query.tolist()}}
    return {
        "query": {"script_score": {"query": among.query, "script": script}},
        "sort": ["_score", {"id": "desc"}],
        "track_total_hits": False,
    }


def _best_hits(snapshot: ClusterSnapshot, bodies: list[Json], k: int) -> Iterator[list[Json]]:
    if k <= _PAGE:
        return (reply["hits"]["hits"] for reply in snapshot.connection.search_many(bodies))
    return (list(islice(snapshot.connection.scan(body), k)) for body in bodies)
