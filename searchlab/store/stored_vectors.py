"""One model's vectors at one commit."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Ints, Longs, offsets_of
from searchlab.checked_files import CheckedFile
from searchlab.lexical.summary import Summary
from searchlab.store.catalog import Catalog
from searchlab.store.vector_sets import VectorSet, list_shards
from searchlab.vectors.approximate import Approximate
from searchlab.vectors.collection import VectorCollection
from searchlab.vectors.shard import Shard


class StoredVectors:
    def __init__(
        self,
        catalog: Catalog,
        files: Mapping[str, CheckedFile],
        summary: Summary,
        vector_set: VectorSet,
    ) -> None:
        self.vector_set = vector_set
        self.shards = list_shards(catalog, vector_set.number)
        self.shard_numbers: Longs = np.array([shard.number for shard in self.shards], np.int64)
        self._files = files
        names = {shard.file for shard in self.shards}
        covering = (entry for entry in catalog.approximations().items() if names & entry[1].keys())
        self.approximation = next(covering, None)  # its file, and the sizes of its shards
        self.folder = catalog.folder
        self._owners = []  # for each shard, the ordinal of the document of each row
        # For each ordinal, whether `embed` has yet to see the document.
        self.pending: Bools = np.ones(summary.size, bool)
        for shard in self.shards:
            ordinals = summary.ordinals_of(np.abs(shard.documents))
            self.pending[ordinals[ordinals != ABSENT]] = False
            self._owners.append(np.where(shard.documents > 0, ordinals, ABSENT))

    @cached_property
    def pending_ordinals(self) -> Ints:
        return np.flatnonzero(self.pending).astype(np.int32)

    @cached_property
    def passages(self) -> int:
        return sum(int(np.count_nonzero(owners != ABSENT)) for owners in self._owners)

    @cached_property
    def collection(self) -> VectorCollection:
        shards = [Shard(self._files[shard.file]) for shard in self.shards]
        return VectorCollection(shards, self._owners, len(self.pending), self._approximate())

    def _approximate(self) -> Approximate | None:
        if self.approximation is None:
            return None
        file, sizes = self.approximation
        offsets = offsets_of(np.array([len(owners) for owners in self._owners])).tolist()
        places = {
            shard.file: slice(*edges)
            for shard, edges in zip(self.shards, pairwise(offsets), strict=True)
        }
        return Approximate(
            self._files[file], [(places.get(shard), size) for shard, size in sizes.items()]
        )
