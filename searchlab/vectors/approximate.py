"""An approximate index over some shards: vectors in clusters, as four-bit product codes.

A search scans only the clusters nearest to the query. Codes so short can only shortlist rows, which
are then rescored from the shards.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Array, Bools, Floats, Longs, offsets_of
from searchlab.checked_files import CheckedFile
from searchlab.files import sync
from searchlab.vectors.faiss_index import FaissIndex, Helper, import_faiss, mapped, selecting
from searchlab.vectors.shard import Shard

_ROWS_A_CLUSTER = 40  # to train on
_ROWS_AT_ONCE = 1 << 15
_TRIALS = 256
# Real queries lie further from the documents than the trials do, so this is higher than promised.
_WANTED_RECALL = 0.99
_TRIAL_DEPTH = 512
_NEAR_COPY = 0.1  # of the usual distance, since some models give all texts high cosines
_LEAST_SHARE = 0.01  # of the clusters to read, where trials say little
_SPARE = 4  # rows in a shortlist for each that is wanted
_LATE_SHARE = 0.15  # of the best rows, that may come from a shortlist's second half
_SHALLOW = 32  # rows, as for a top ten, which is what the trials set the probes for


def build(shards: Sequence[Shard], documents: Longs, on_rows: Callable[[int], None]) -> Array:
    """Its file's bytes. A row's id is its place among all the shards' rows, and in `documents`."""
    size = sum(shard.size for shard in shards)
    clusters = max(min(int(2 * math.sqrt(size)), size // _ROWS_A_CLUSTER), 1)
    index = FaissIndex(partial(_untrained, shards[0].width, clusters), Helper())
    random = np.random.default_rng(0)
    sample = np.sort(random.permutation(size)[: clusters * _ROWS_A_CLUSTER])
    index.run(_train, _fetch(shards, sample))
    for vectors in _pieces(shards):
        on_rows(index.run(_add, vectors))
    trials = random.permutation(np.flatnonzero(documents > 0))[:_TRIALS]
    return index.run(_serialized, _enough_probes(index, shards, documents, trials, clusters))


def write(path: Path, built: Array) -> None:
    with path.open("xb") as file:
        file.write(built.data)
    sync(path)


class Approximate:
    def __init__(self, file: CheckedFile, parts: Sequence[tuple[slice | None, int]]) -> None:
        """For each shard in it: its rows in the collection unless it has gone, and their number."""
        self._file = file
        self.parts = parts
        self._first_ids = offsets_of(np.array([size for _, size in parts]))[:-1]
        self._shifts = np.array([rows.start if rows else 0 for rows, _ in parts]) - self._first_ids

    @cached_property
    def _index(self) -> FaissIndex:
        """FAISS copies the codes into memory, which reranking should not wait for."""
        self._file.verify()
        return mapped(self._file.path)

    def search(
        self, queries: Floats, k: int, allowed: Bools, cosines_of: Callable[[Floats, Longs], Floats]
    ) -> tuple[Floats, Longs]:
        """The cosines and rows of nearly all of each query's k nearest. `allowed` is by id.

        A query for which the clusters ran out has rows of -1.
        """
        share = np.count_nonzero(allowed) / len(allowed)
        # Hits further down the ranking lie in more clusters.
        reach = max(k / _SHALLOW, 1) ** 0.25 / share
        found_cosines = np.full((len(queries), k), -np.inf, np.float32)
        found_rows = np.full((len(queries), k), -1)
        shortlists = self._shortlist(queries, _SPARE * k, reach, allowed)
        for place, (query, rows) in enumerate(zip(queries, shortlists, strict=True)):
            while np.count_nonzero(rows >= 0) >= k:
                cosines = cosines_of(query, rows[rows >= 0])
                best = np.argsort(-cosines, kind="stable")[:k]
                # Where the list's second half holds many of the best, the codes cannot tell its
                # rows apart, and more of the best lie past its end.
                if np.count_nonzero(best >= len(rows) // 2) <= _LATE_SHARE * k:
                    found_cosines[place], found_rows[place] = cosines[best], rows[best]
                    break
                rows = self._shortlist(query[None], _SPARE * len(rows), reach, allowed)[0]
        return found_cosines, found_rows

    def _shortlist(self, queries: Floats, length: int, reach: float, allowed: Bools) -> Longs:
        """The nearest rows by their codes, in order, and then -1 where the clusters ran out."""
        ids = self._index.run(_nearest_ids, queries, length, reach, allowed)
        rows = ids + self._shifts[self._first_ids.searchsorted(ids, "right") - 1]
        return np.where(ids < 0, -1, rows)


def _nearest_ids(index: Any, queries: Floats, length: int, reach: float, allowed: Bools) -> Longs:
    """It reads `reach` times the usual number of clusters."""
    probes = math.ceil(index.nprobe * reach)
    with selecting(allowed) as selector:
        parameters = import_faiss().SearchParametersIVF(nprobe=probes, sel=selector)
        ids: Longs = index.search(queries, length, params=parameters)[1]
    return ids


def _untrained(width: int, clusters: int) -> Any:
    faiss = import_faiss()
    codes = width if width % 2 else width // 2
    # Unit vectors rank alike by distance and by inner product. But some models give all texts
    # one large common part, and only distance keeps it from magnifying the codes' error.
    index = faiss.IndexIVFPQFastScan(
        faiss.IndexFlatIP(width), width, clusters, codes, 4, faiss.METRIC_L2
    )
    index.by_residual = False  # One table of distances then serves every cluster.
    index.cp.spherical = True
    index.cp.min_points_per_centroid = 1
    return index


def _train(index: Any, vectors: Floats) -> None:
    index.train(vectors)


def _add(index: Any, vectors: Floats) -> int:
    index.add(vectors)
    return int(index.ntotal)


def _probes_to_reach(index: Any, query: Floats, vectors: Floats) -> list[int]:
    homes = index.quantizer.assign(vectors, 1)[:, 0]
    order = index.quantizer.assign(query[None], index.nlist)[0]
    return list(order.argsort()[homes] + 1)


def _serialized(index: Any, probes: int) -> Array:
    index.nprobe = probes
    built: Array = import_faiss().serialize_index(index)
    return built


def _enough_probes(
    index: FaissIndex, shards: Sequence[Shard], documents: Longs, trials: Longs, clusters: int
) -> int:
    """How many clusters hold nearly all of the ten best documents for each of these rows.

    A row's own document and its near copies share its cluster, as a real query's hits do not.
    """
    if not len(trials):
        return 1
    queries, firsts = _fetch(shards, trials), _first_ids(shards)
    found = [shard.search(queries, _TRIAL_DEPTH, np.ones(shard.size, bool)) for shard in shards]
    all_cosines = np.hstack([cosines for cosines, _ in found])
    all_ids = np.hstack([rows + first for (_, rows), first in zip(found, firsts, strict=True)])
    copies_above = 1 - _NEAR_COPY * (1 - np.square(queries.mean(axis=0)).sum())
    needed = []
    for trial, query, cosines, ids in zip(trials, queries, all_cosines, all_ids, strict=True):
        is_other = (cosines < copies_above) & (documents[ids] != documents[trial])
        ranked = ids[is_other][np.argsort(-cosines[is_other])]
        _, places = np.unique(documents[ranked], return_index=True)
        needed += index.run(_probes_to_reach, query, _fetch(shards, ranked[np.sort(places)[:10]]))
    return math.ceil(
        max(float(np.quantile(needed or [0], _WANTED_RECALL)), _LEAST_SHARE * clusters)
    )


def _first_ids(shards: Sequence[Shard]) -> Longs:
    return offsets_of(np.array([shard.size for shard in shards]))[:-1]


def _fetch(shards: Sequence[Shard], ids: Longs) -> Floats:
    vectors, firsts = np.empty((len(ids), shards[0].width), np.float32), _first_ids(shards)
    homes = firsts.searchsorted(ids, "right") - 1
    for home in np.unique(homes):
        vectors[homes == home] = shards[home].fetch(ids[homes == home] - firsts[home])
    return vectors


def _pieces(shards: Sequence[Shard]) -> Iterator[Floats]:
    for shard in shards:
        for start in range(0, shard.size, _ROWS_AT_ONCE):
            yield shard.fetch(np.arange(start, min(start + _ROWS_AT_ONCE, shard.size)))
