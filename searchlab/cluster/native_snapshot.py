"""Read an index that searchlab made on a cluster."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from searchlab.arrays import Ints, Longs
from searchlab.cluster.clause import Clause
from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.description import Description
from searchlab.cluster.document_fields import (
    SOURCE_FIELDS,
    document_key,
    read_origin,
    stored_document,
)
from searchlab.cluster.inventory import take_inventory
from searchlab.cluster.schema import Settings
from searchlab.cluster.snapshot import ClusterSnapshot, Fetched
from searchlab.cluster.words import vocabulary
from searchlab.cluster.words.searcher import ClusterSearcher
from searchlab.store.snapshot import Cursor, Inventory
from searchlab.store.vector_sets import VectorSet

if TYPE_CHECKING:
    from searchlab.store.field_index import FieldIndex
    from searchlab.store.stored_vectors import StoredVectors


class NativeSnapshot(ClusterSnapshot):
    # Doc values spare the cluster the unpacking of each hit's text.
    id_request: ClassVar[Json] = {"stored_fields": "_none_", "docvalue_fields": ["id"]}

    def __init__(
        self, connection: Connection, description: Description, folder: Path, settings: Settings
    ) -> None:
        super().__init__(connection, description, folder)
        self.settings = settings
        self.commit_name = f"{settings.commit}.{description.size}"  # A writer may be halfway.
        self.analyzer = settings.analyzer
        self.searcher: ClusterSearcher = ClusterSearcher(self)
        self.saved_ranker = settings.default_ranker
        self.all_sets = list(settings.vector_sets)
        self.serving_sets = [vector_set for vector_set in self.all_sets if vector_set.serving]
        self._vectors: dict[int, StoredVectors] = {}

    @property
    def document_request(self) -> Json:
        return {"_source": SOURCE_FIELDS}

    def id_of(self, hit: Json) -> str:
        key: str = hit["_source"]["id"] if "_source" in hit else hit["fields"]["id"][0]
        return key

    def read_hit(self, hit: Json, ordinal: int) -> Fetched:
        fields = hit["_source"]
        self.confirm(ordinal, fields["number"])
        return Fetched(stored_document(fields, ordinal), read_origin(fields["origin"]))

    def with_ids(self, keys: Sequence[str]) -> Clause:
        return Clause({"ids": {"values": list(map(document_key, keys))}})

    def sample(self, count: int) -> Ints:
        """A document's number is a hash, so the lowest ones are a random draw."""
        body = {**self.id_request, "size": count, "sort": ["number"], "track_total_hits": False}
        return np.array(self.meet(self.connection.search(body)["hits"]["hits"]), np.int32)

    def page_after(self, cursor: Cursor | None, count: int) -> tuple[Ints, Cursor | None]:
        after = {} if cursor is None else {"search_after": [cursor]}
        hits = list(
            islice(self.connection.scan(self.document_request | after | {"size": count}), count)
        )
        last = self.id_of(hits[-1]) if len(hits) == count else None
        return np.array(self.meet(hits), np.int32), last

    def inventory(self) -> Inventory:
        return take_inventory(self.connection, self.settings)

    def completions(self, prefix: str) -> Iterator[tuple[str, str]]:
        return vocabulary.completions(self, prefix)

    def nearest_word(self, word: str, limit: int) -> str | None:
        return vocabulary.nearest_word(self, word, limit)

    @property
    def field_index(self) -> "FieldIndex":
        from searchlab.cluster.fields.native_field_index import (
            NativeFieldIndex,  # A plain search starts sooner.
        )

        return NativeFieldIndex(self)

    def vectors_of(self, vector_set: VectorSet) -> "StoredVectors":
        from searchlab.cluster.vectors.vectors import (
            ClusterVectors,  # A search by words starts sooner.
        )

        if (number := vector_set.number) not in self._vectors:
            self._vectors[number] = ClusterVectors(self, vector_set)
        return self._vectors[number]

    def passage_spans(self, places: Longs) -> list[tuple[int, int]]:
        return [(start, end) for start, end in places.tolist()]
