"""An approximate index over some shards: vectors in clusters, at one byte a number.

A search reads only the clusters nearest to the query. Its hits are rescored from the shards.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.arrays import Bools, Floats, Longs, offsets_of
from searchlab.files import sync
from searchlab.vectors.shard import Shard, import_faiss, map_index, selecting

_ROWS_A_CLUSTER = 40  # to train on
_ROWS_AT_ONCE = 1 << 15
_TRIALS = 256
# Real queries lie further from the documents than the trials do, so this is higher than promised.
_WANTED_RECALL = 0.99


def build(shards: Sequence[Shard], on_rows: Callable[[int], None]) -> Any:
    """A row's id is its place among all the shards' rows. `nprobe` is set by trial."""
    faiss, size, width = import_faiss(), sum(own.size for own in shards), shards[0].width
    clusters = max(min(int(2 * math.sqrt(size)), size // _ROWS_A_CLUSTER), 1)
    index = faiss.index_factory(width, f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1
    index.train(_sample(shards, clusters * _ROWS_A_CLUSTER, seed=0))
    for vectors in _pieces(shards):
        index.add(vectors)
        on_rows(index.ntotal)
    index.nprobe = _enough_probes(index, shards)
    return index


def write(path: Path, index: Any) -> None:
    faiss = import_faiss()
    with path.open("xb") as file:  # Through Python, so that a full disk is an OSError.
        writer = faiss.PyCallbackIOWriter(file.write)
        faiss.write_index(index, writer)
    sync(path)


class Approximate:
    def __init__(self, path: Path, parts: Sequence[tuple[slice | None, int]]) -> None:
        """For each shard in it: its rows in the collection unless it has gone, and their number."""
        faiss = import_faiss()
        self._index = map_index(path, faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY)
        self.parts = parts
        self._first_ids = offsets_of(np.array([size for _, size in parts]))[:-1]
        self._shifts = np.array([own.start if own else 0 for own, _ in parts]) - self._first_ids

    def search(self, queries: Floats, k: int, allowed: Bools) -> tuple[Floats, Longs]:
        """`allowed` is by id. A row of -1 marks where the clusters ran out."""
        share = np.count_nonzero(allowed) / len(allowed)
        probes = math.ceil(self._index.nprobe / share)
        with selecting(allowed) as selector:
            parameters = import_faiss().SearchParametersIVF(nprobe=probes, sel=selector)
            cosines, ids = self._index.search(queries, k, params=parameters)
        rows = ids + self._shifts[self._first_ids.searchsorted(ids, "right") - 1]
        return cosines, np.where(ids < 0, -1, rows)


def _enough_probes(index: Any, shards: Sequence[Shard]) -> int:
    """How many clusters hold nearly all the ten nearest neighbours of some of its own vectors."""
    trials = _sample(shards, _TRIALS, seed=1)
    trials = trials[trials.any(axis=1)]
    found = [shard.search(trials, 11, np.ones(shard.size, bool)) for shard in shards]
    best = np.argsort(-np.hstack([cosines for cosines, _ in found]), axis=1)[:, 1:11]
    owners = np.concatenate([np.full(rows.shape[1], n) for n, (_, rows) in enumerate(found)])[best]
    rows = np.take_along_axis(np.hstack([rows for _, rows in found]), best, 1)
    homes = np.empty(rows.shape, np.int64)
    for place, shard in enumerate(shards):
        if (is_here := owners == place).any():
            homes[is_here] = index.quantizer.assign(shard.fetch(rows[is_here]), 1)[:, 0]
    order = index.quantizer.assign(trials, index.nlist)
    needed = np.take_along_axis(order.argsort(axis=1), homes, 1) + 1
    return int(np.quantile(needed, _WANTED_RECALL)) if needed.size else 1


def _sample(shards: Sequence[Shard], count: int, seed: int) -> Floats:
    random, size = np.random.default_rng(seed), sum(own.size for own in shards)
    shares = (min(math.ceil(count * own.size / size), own.size) for own in shards)
    chosen = (
        random.choice(own.size, n, replace=False) for own, n in zip(shards, shares, strict=True)
    )
    return np.concatenate(
        [own.fetch(np.sort(rows)) for own, rows in zip(shards, chosen, strict=True)]
    )


def _pieces(shards: Sequence[Shard]) -> Iterator[Floats]:
    for shard in shards:
        for start in range(0, shard.size, _ROWS_AT_ONCE):
            yield shard.fetch(np.arange(start, min(start + _ROWS_AT_ONCE, shard.size)))
