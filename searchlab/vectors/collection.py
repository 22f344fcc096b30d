"""Score documents by their passages' vectors, over all the shards of one model."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Bools, Floats, Ints, Longs, offsets_of, ranges
from searchlab.vectors.approximate import Approximate
from searchlab.vectors.shard import Shard

# FAISS rounds differently for each batch size. Its hits are rescored, and trusted this far.
_ROUNDING = 1e-5
_ROWS_AT_ONCE = 1 << 20
# What a narrower filter lets through may all lie outside the clusters that are read.
_WIDE_FILTER = 0.9
MEAN_SAMPLE = 2048  # documents
_BEST_FEW = 3  # passages that stand for a document in feedback


class Passages(NamedTuple):
    """Those of some documents, end to end."""

    counts: Longs  # for each document
    shards: Longs
    rows: Longs  # within their shards
    cosines: Floats


class VectorCollection:
    """Rows are numbered through the shards. A document's rows are adjacent, and in one shard."""

    def __init__(
        self,
        shards: Sequence[Shard],
        owners: Sequence[Ints],
        documents: int,
        approximate: Approximate | None = None,
    ) -> None:
        """`owners` has each row's document, or -1 if the row is deleted or has no meaning."""
        self._shards = shards
        self._approximate = approximate
        self._shard_offsets = offsets_of(np.array([len(owner) for owner in owners], np.int64))
        self._owners = np.concatenate([*owners, np.empty(0, np.int32)])
        live_rows = np.flatnonzero(self._owners >= 0)
        # One entry more, with no rows, for the -1 that pads a list of documents.
        self._row_counts = np.bincount(self._owners[live_rows], minlength=documents + 1)
        self._first_rows = np.full(documents + 1, len(self._owners))
        np.minimum.at(self._first_rows, self._owners[live_rows], live_rows)
        self._covered = int(np.count_nonzero(self._row_counts))
        self._live = self._owners >= 0

    @property
    def is_complete(self) -> bool:
        return self._covered == len(self._row_counts) - 1

    @cached_property
    def mean(self) -> Floats:
        """Of evenly spread documents' first passages, so it does not depend on the shards."""
        covered = np.flatnonzero(self._row_counts)
        spread = covered[:: -(-len(covered) // MEAN_SAMPLE)]
        mean: Floats = self._fetch(self._first_rows[spread]).mean(0)
        return mean

    def covers(self, documents: Ints) -> Bools:
        covered: Bools = self._row_counts[documents] > 0
        return covered

    def score(self, query: Floats, documents: Ints) -> Floats:
        """The cosine of each document's best passage, or NaN. Reads only these documents' rows."""
        scores = np.full(len(documents), np.nan, np.float32)
        covered = self.covers(documents)
        if covered.any():
            counts = self._row_counts[documents[covered]]
            cosines = self._cosines(query, ranges(self._first_rows[documents[covered]], counts))
            scores[covered] = np.maximum.reduceat(cosines, offsets_of(counts)[:-1])
        return scores

    def best_vectors(self, query: Floats, documents: Ints) -> Floats:
        """The direction of each document's best few passages. They must all be covered."""
        counts = self._row_counts[documents]
        rows = ranges(self._first_rows[documents], counts)
        order = np.lexsort((-self._cosines(query, rows), np.repeat(np.arange(len(counts)), counts)))
        few = np.minimum(counts, _BEST_FEW)
        best = self._fetch(rows[order[ranges(offsets_of(counts)[:-1], few)]])
        totals = np.add.reduceat(best, offsets_of(few)[:-1])
        directions: Floats = totals / np.linalg.norm(totals, axis=1, keepdims=True)
        return directions

    def passages(self, query: Floats, documents: Ints) -> Passages:
        shards, rows, vectors = self.rows_of(documents)
        cosines = cosines_to(query, vectors) if len(rows) else np.empty(0, np.float32)
        return Passages(self._row_counts[documents], shards, rows, cosines)

    def rows_of(self, documents: Ints) -> tuple[Longs, Longs, Floats]:
        """For each of their passages: its shard, its row there, and its vector."""
        rows = ranges(self._first_rows[documents], self._row_counts[documents])
        shards = self._shard_offsets.searchsorted(rows, "right") - 1
        vectors = self._fetch(rows) if len(rows) else np.empty((0, 0), np.float32)
        return shards, rows - self._shard_offsets[shards], vectors

    def centre(self, document: int) -> Floats | None:
        """The direction of the mean of a document's passages."""
        return direction(self._fetch(rows)) if len(rows := self._rows(document)) else None

    def search(
        self, queries: Floats, k: int, allowed: Bools | None = None, exact: bool = False
    ) -> list[tuple[Ints, Floats]]:
        """For each query, some scored documents in no order, among which are its best k."""
        open_rows, covered = self._live, self._covered
        if allowed is not None:
            open_rows = np.append(allowed, False)[self._owners]
            covered = int(np.count_nonzero(self._row_counts[:-1][allowed]))
        rows = int(np.count_nonzero(open_rows))
        exact = exact or not self._approximate or covered < _WIDE_FILTER * self._covered
        nearest = self._nearest_rows if exact else self._nearly_nearest_rows
        found = [(np.empty(0, np.int32), np.empty(0, np.float32))] * len(queries)
        unsettled = np.arange(len(queries) if covered else 0)
        depth = k * rows // max(covered, 1) + 16
        while len(unsettled):  # One document's passages can crowd out the others: look deeper.
            still_open = []
            for query, row_cosines, found_rows in self._in_batches(
                nearest, queries, unsettled, depth, open_rows
            ):
                documents = np.unique(self._owners[found_rows])
                scores = self.score(queries[query], documents)
                found[query] = documents, scores
                certain = np.count_nonzero(scores > row_cosines.min() + _ROUNDING)
                if certain < k and depth < rows:
                    still_open.append(query)
            unsettled, depth = np.array(still_open, np.int64), depth * 4
        return found

    def _in_batches(
        self,
        nearest: Callable[[Floats, int, Bools], tuple[Floats, Longs]],
        queries: Floats,
        chosen: Longs,
        depth: int,
        open_rows: Bools,
    ) -> Iterator[tuple[int, Floats, Longs]]:
        size = max(1, _ROWS_AT_ONCE // depth)
        for start in range(0, len(chosen), size):
            some = chosen[start : start + size]
            yield from zip(some.tolist(), *nearest(queries[some], depth, open_rows), strict=True)

    def _nearly_nearest_rows(
        self, queries: Floats, depth: int, open_rows: Bools
    ) -> tuple[Floats, Longs]:
        """Shards that are newer than the approximate index are searched exactly."""
        assert self._approximate
        allowed = np.concatenate(
            [
                open_rows[span] if span else np.zeros(size, bool)
                for span, size in self._approximate.parts
            ]
        )
        if 2 * np.count_nonzero(allowed) < max(len(allowed), 2 * depth):
            return self._nearest_rows(queries, depth, open_rows)
        newer = open_rows.copy()
        for span, _ in self._approximate.parts:
            newer[span or slice(0)] = False
        rescored, listed = self._approximate.search(queries, depth, allowed, self._cosines)
        cosines, rows = _best(depth, (rescored, listed), self._nearest_rows(queries, depth, newer))
        if len(short := np.flatnonzero(listed[:, -1] < 0)):
            cosines[short], rows[short] = self._nearest_rows(queries[short], depth, open_rows)
        return cosines, rows

    def _nearest_rows(self, queries: Floats, depth: int, open_rows: Bools) -> tuple[Floats, Longs]:
        cosines = np.empty((len(queries), 0), np.float32)
        rows = np.empty((len(queries), 0), np.int64)
        for place, shard in enumerate(self._shards):
            allowed = open_rows[self._shard_offsets[place] : self._shard_offsets[place + 1]]
            # Asking for no more than there is keeps FAISS's -1 out.
            if wanted := min(depth, int(np.count_nonzero(allowed))):
                new_cosines, new_rows = shard.search(queries, wanted, allowed)
                new = new_cosines, new_rows + self._shard_offsets[place]
                cosines, rows = _best(depth, (cosines, rows), new)
        return cosines, rows

    def _rows(self, document: int) -> Longs:
        rows: Longs = self._first_rows[document] + np.arange(self._row_counts[document])
        return rows

    def _cosines(self, query: Floats, rows: Longs) -> Floats:
        return cosines_to(query, self._fetch(rows))

    def _fetch(self, rows: Longs) -> Floats:
        in_shard = self._shard_offsets.searchsorted(rows, "right") - 1
        if len(shards := set(in_shard.tolist())) == 1:
            only: int = shards.pop()
            return self._shards[only].fetch(rows - self._shard_offsets[only])
        vectors = np.empty((len(rows), self._shards[0].width), np.float32)
        for shard in shards:
            here = in_shard == shard
            vectors[here] = self._shards[shard].fetch(rows[here] - self._shard_offsets[shard])
        return vectors


def cosines_to(query: Floats, vectors: Floats) -> Floats:
    """Unlike BLAS, einsum sums every row alike, so equal vectors tie exactly."""
    cosines: Floats = np.einsum("ij,j->i", vectors, query)
    return cosines


def direction(vectors: Floats) -> Floats:
    total = vectors.sum(axis=0)
    unit: Floats = total / np.linalg.norm(total)
    return unit


def best_direction(query: Floats, vectors: Floats) -> Floats:
    """That of the few of one document's vectors which are nearest to the query."""
    return direction(vectors[np.argsort(-cosines_to(query, vectors), kind="stable")[:_BEST_FEW]])


def _best(depth: int, *found: tuple[Floats, Longs]) -> tuple[Floats, Longs]:
    cosines, rows = (np.hstack(arrays) for arrays in zip(*found, strict=True))
    best = np.argsort(-cosines, axis=1, kind="stable")[:, :depth]
    return np.take_along_axis(cosines, best, 1), np.take_along_axis(rows, best, 1)
