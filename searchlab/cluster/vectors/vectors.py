"""One model's vectors on a cluster: candidates' are fetched, and a script scans them all."""

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints
from searchlab.cluster.clause import EVERYTHING, NOTHING, Clause
from searchlab.cluster.client.connection import Json
from searchlab.cluster.vectors import vector_scan
from searchlab.cluster.vectors.vector_fields import (
    DocumentVectors,
    covered_by,
    field_of,
    next_generation,
    read_rows,
    seen_by,
)
from searchlab.errors import SearchlabError, UsageError
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.stored_vectors import ScoredPassages, StoredVectors
from searchlab.store.vector_sets import VectorSet
from searchlab.vectors.collection import MEAN_SAMPLE, best_direction, cosines_to, direction

if TYPE_CHECKING:
    from searchlab.cluster.native_snapshot import NativeSnapshot

_KEPT_BYTES = 256_000_000
_PAGE = 256
_NO_PASSAGES = DocumentVectors(np.empty((0, 2), np.int32), np.empty((0, 0), np.float32))


class _Totals(NamedTuple):
    pending: int
    uncovered: int
    passages: int


class ClusterVectors(StoredVectors):
    """It serves one snapshot. A passage's place is its span."""

    def __init__(self, snapshot: "NativeSnapshot", vector_set: VectorSet) -> None:
        self.folder, self.vector_set = snapshot.folder, vector_set
        self.known = snapshot.once(("vectors", vector_set.number), dict)
        self._snapshot, self._connection = snapshot, snapshot.connection
        self._rows = field_of(vector_set, "rows")
        self._request = {**snapshot.id_request, "docvalue_fields": ["id", self._rows]}
        self._covered, self._pending = covered_by(vector_set), ~seen_by(vector_set)
        # By ordinal, with None for a pending document.
        self._fetched = MemoryCache[int, DocumentVectors | None](
            _KEPT_BYTES, lambda _, found: 400 + (found.vectors.nbytes if found else 0)
        )

    @property
    def passage_count(self) -> int:
        return self._totals().passages

    @property
    def is_complete(self) -> bool:
        return not self._totals().uncovered

    def count_pending(self) -> int:
        return self._totals().pending

    def list_pending(self, allowed: Clause | None, most: int) -> Ints:
        if not self.count_pending():
            return np.empty(0, np.int32)
        return self._snapshot.some_texts(self._pending & (allowed or EVERYTHING), most)

    def are_pending(self, ordinals: Ints) -> Bools:
        are_pending = [found is None for found in self._fetch(ordinals.ravel())]
        return np.array(are_pending, bool).reshape(ordinals.shape)

    def covers(self, ordinals: Ints) -> Bools:
        return np.array([len(found.spans) for found in self._passages(ordinals)], bool)

    def score(self, query: Floats, ordinals: Ints) -> Floats:
        scores = [
            cosines_to(query, vectors).max() if len(vectors) else np.nan
            for _, vectors in self._passages(ordinals)
        ]
        return np.array(scores, np.float32)

    def passages(self, query: Floats, ordinals: Ints) -> ScoredPassages:
        found = self._passages(ordinals)
        cosines = [cosines_to(query, vectors) for _, vectors in found if len(vectors)]
        return ScoredPassages(
            np.array([len(spans) for spans, _ in found], np.int64),
            np.concatenate([np.empty(0, np.float32), *cosines]),
            np.concatenate([_NO_PASSAGES.spans, *(spans for spans, _ in found)], dtype=np.int64),
        )

    def best_vectors(self, query: Floats, ordinals: Ints) -> Floats:
        return np.array(
            [best_direction(query, found.vectors) for found in self._passages(ordinals)]
        )

    def centre(self, ordinal: int) -> Floats | None:
        [(_, vectors)] = self._passages(np.array([ordinal], np.int32))
        return direction(vectors) if len(vectors) else None

    def mean(self) -> Floats:
        def read() -> Floats:
            body = {**self._request, **self._drawn(_PAGE)}
            hits = islice(self._connection.scan(body), MEAN_SAMPLE)
            firsts = [read_rows(hit["fields"][self._rows][0]).vectors[0].copy() for hit in hits]
            mean: Floats = np.mean(firsts, axis=0)
            return mean

        return self._snapshot.once(("mean", self.vector_set.number), read)

    def sample(self, count: int) -> Ints:
        reply = self._connection.search({**self._snapshot.id_request, **self._drawn(count)})
        return np.array(self._snapshot.meet(reply["hits"]["hits"]), np.int32)

    def search_refusal(self) -> SearchlabError | None:
        """The documents are counted first, since summing the passages reads every one."""
        limit = vector_scan.MOST_PER_SHARD
        most = limit * self._snapshot.once("shards", self._count_shards)
        if self._snapshot.size <= most and self.passage_count <= most:
            return None
        return UsageError(
            f"{self._connection.address} has over {limit:,} passages for each shard, which is too "
            "many to recall by vectors; use the ranker rerank."
        )

    def search(
        self, queries: Floats, k: int, allowed: Clause | None, exact: bool
    ) -> list[tuple[Ints, Floats]]:
        among = self._covered & allowed if allowed else self._covered
        return vector_scan.nearest(self._snapshot, self._rows, among, queries, k)

    @property
    def last_number(self) -> int:
        return next_generation(self.vector_set)

    def count_newer(self, last_number: int) -> int:
        older = Clause({"range": {field_of(self.vector_set, "generation"): {"lte": last_number}}})
        reply = self._connection.search(
            {"query": (~older).query, "size": 0, "track_total_hits": True}
        )
        return int(reply["hits"]["total"]["value"])

    def _drawn(self, size: int) -> Json:
        """A document's number is a hash, so this order is a random one."""
        return {"query": self._covered.query, "sort": ["number"], "size": size}

    def _count_shards(self) -> int:
        return int(self._connection.search({"query": NOTHING.query})["_shards"]["total"])

    def _totals(self) -> _Totals:
        def read() -> _Totals:
            aggregations = {
                "pending": {"filter": self._pending.query},
                "uncovered": {"filter": (~self._covered).query},
                "passages": {"sum": {"field": field_of(self.vector_set, "passages")}},
            }
            found = self._connection.search({"size": 0, "aggs": aggregations})["aggregations"]
            counts = found["pending"]["doc_count"], found["uncovered"]["doc_count"]
            return _Totals(*counts, int(found["passages"]["value"]))

        return self._snapshot.once(("totals", self.vector_set.number), read)

    def _passages(self, ordinals: Ints) -> list[DocumentVectors]:
        return [found or _NO_PASSAGES for found in self._fetch(ordinals)]

    def _fetch(self, ordinals: Ints) -> list[DocumentVectors | None]:
        """A document that has gone meanwhile passes for pending."""
        snapshot, wanted = self._snapshot, ordinals.tolist()
        found = {ABSENT: _NO_PASSAGES, **self._fetched.find(wanted)}
        if new := list({*wanted} - found.keys()):
            keys = snapshot.ids_at(np.array(new, np.int32))
            by_id = {
                snapshot.id_of(hit): read_rows(hit["fields"][self._rows][0])
                for hit in snapshot.hits_for(keys, self._request)
                if self._rows in hit["fields"]
            }
            self._fetched.add(fetched := dict(zip(new, map(by_id.get, keys), strict=True)))
            found |= fetched
        return [found[ordinal] for ordinal in wanted]
