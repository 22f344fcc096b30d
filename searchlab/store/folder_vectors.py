"""One model's vectors at one commit of a folder."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints, Longs, offsets_of
from searchlab.checked_files import CheckedFile
from searchlab.lexical.summary import Summary
from searchlab.store.catalog import Catalog
from searchlab.store.stored_vectors import ScoredPassages, StoredVectors, evenly_spread
from searchlab.store.vector_sets import VectorSet, list_shards
from searchlab.vectors.approximate import Approximate
from searchlab.vectors.collection import VectorCollection
from searchlab.vectors.shard import Shard


class FolderVectors(StoredVectors):
    def __init__(
        self,
        catalog: Catalog,
        files: Mapping[str, CheckedFile],
        summary: Summary,
        vector_set: VectorSet,
        textless: Bools | None,
    ) -> None:
        self.vector_set, self.known = vector_set, {}
        self._numbers, self._textless = summary.numbers, textless
        self.shards = list_shards(catalog, vector_set.number)
        self._shard_numbers: Longs = np.array([shard.number for shard in self.shards], np.int64)
        self._files = files
        names = {shard.file for shard in self.shards}
        covering = (entry for entry in catalog.approximations().items() if names & entry[1].keys())
        self.approximation = next(covering, None)  # its file, and the sizes of its shards
        self.is_approximate = self.approximation is not None
        self.folder = catalog.folder
        self._owners = []  # for each shard, the ordinal of the document of each row
        # For each ordinal, whether `embed` has yet to see the document.
        self.pending: Bools = np.ones(summary.size, bool)
        for shard in self.shards:
            ordinals = summary.ordinals_of(np.abs(shard.documents))
            self.pending[ordinals[ordinals != ABSENT]] = False
            self._owners.append(np.where(shard.documents > 0, ordinals, ABSENT))

    @cached_property
    def passage_count(self) -> int:
        return sum(int(np.count_nonzero(owners != ABSENT)) for owners in self._owners)

    @cached_property
    def collection(self) -> VectorCollection:
        shards = [Shard(self._files[shard.file]) for shard in self.shards]
        return VectorCollection(shards, self._owners, len(self.pending), self._approximate())

    @property
    def is_complete(self) -> bool:
        return self.collection.is_complete

    def count_pending(self) -> int:
        return len(self._pending_ordinals)

    def count_pending_texts(self) -> int:
        return len(self._with_text(self._pending_ordinals))

    def list_pending(self, allowed: Bools | None, most: int) -> Ints:
        pending = self._pending_ordinals
        return self._with_text(pending if allowed is None else pending[allowed[pending]])[:most]

    def are_pending(self, ordinals: Ints) -> Bools:
        are_pending: Bools = ordinals != ABSENT
        are_pending[are_pending] = self.pending[ordinals[are_pending]]
        return are_pending

    def covers(self, ordinals: Ints) -> Bools:
        return self.collection.covers(ordinals)

    def score(self, query: Floats, ordinals: Ints) -> Floats:
        return self.collection.score(query, ordinals)

    def passages(self, query: Floats, ordinals: Ints) -> ScoredPassages:
        counts, shards, rows, cosines = self.collection.passages(query, ordinals)
        return ScoredPassages(counts, cosines, np.column_stack([self._shard_numbers[shards], rows]))

    def best_vectors(self, query: Floats, ordinals: Ints) -> Floats:
        return self.collection.best_vectors(query, ordinals)

    def centre(self, ordinal: int) -> Floats | None:
        return self.collection.centre(ordinal)

    def mean(self) -> Floats:
        return self.collection.mean

    def sample(self, count: int) -> Ints:
        everyone = np.arange(len(self.pending), dtype=np.int32)
        return evenly_spread(self._with_text(everyone[self.covers(everyone)]), count)

    def search(
        self, queries: Floats, k: int, allowed: Bools | None, exact: bool
    ) -> list[tuple[Ints, Floats]]:
        return self.collection.search(queries, k, allowed, exact)

    @property
    def last_number(self) -> int:
        return int(self._numbers.max())

    def count_newer(self, last_number: int) -> int:
        return int((self._numbers > last_number).sum())

    def rows_of(self, ordinals: Ints) -> tuple[Longs, Floats]:
        """The places and the vectors of all these documents' passages."""
        shards, rows, vectors = self.collection.rows_of(ordinals)
        return np.column_stack([self._shard_numbers[shards], rows]), vectors

    @cached_property
    def _pending_ordinals(self) -> Ints:
        return np.flatnonzero(self.pending).astype(np.int32)

    def _with_text(self, ordinals: Ints) -> Ints:
        return ordinals if self._textless is None else ordinals[~self._textless[ordinals]]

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
