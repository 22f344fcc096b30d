"""Change a cluster's vector sets and their vectors, under its write lock."""

from collections.abc import Sequence

from searchlab.arrays import Floats
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.vectors.vector_fields import (
    mappings,
    new_set_number,
    next_generation,
    vector_fields,
)
from searchlab.cluster.writing.write_lock import WriteLock
from searchlab.store.vector_sets import VectorSet, VectorSettings
from searchlab.vectors.passage_rows import PassageRow, by_document


class ClusterSetsWriter:
    """A `SetsWriter`. Its caller commits `sets`, of which the first is the default model's."""

    def __init__(self, lock: WriteLock, keys: dict[int, str]) -> None:
        """`keys` has the `_id` of each document that is being embedded, by its number."""
        self.lock, self.keys = lock, keys
        self.sets = list(lock.settings.vector_sets)

    def vector_sets(self) -> list[VectorSet]:
        return list(self.sets)

    def add_vector_set(self, model: str, settings: VectorSettings, serving: bool) -> VectorSet:
        """It is committed at once, so that a resumed run finds all that a killed one wrote."""
        self.sets.append(added := VectorSet(new_set_number(), model, settings, serving))
        self.lock.connection.request("PUT", "_mapping", {"properties": mappings([added])})
        self.lock.commit(vector_sets=tuple(self.sets))
        return added

    def update_vector_set(self, vector_set: VectorSet) -> None:
        self.put(vector_set.number, vector_set)

    def vectors(self, vector_set: VectorSet) -> "ClusterSetWriter":
        return ClusterSetWriter(self, vector_set)

    def put(self, number: int, vector_set: VectorSet | None) -> None:
        """In the place of the set with that number. None leaves the place empty."""
        placed = (vector_set if old.number == number else old for old in self.sets)
        self.sets = list(filter(None, placed))


class ClusterSetWriter:
    """A `SetWriter`. A dropped set's fields stay in the documents until they are erased."""

    def __init__(self, writer: ClusterSetsWriter, vector_set: VectorSet) -> None:
        self._writer, self._set = writer, vector_set

    def add_shard(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """A document's number is a hash of its content, so it shows whether that has changed."""
        lock, generation = self._writer.lock, next_generation(self._set)
        embedded = by_document(rows, vectors)
        keys = [self._writer.keys.pop(number) for number in embedded]
        latest = lock.connection.get_many(keys, ["number"])
        updates = (
            Action(
                "update",
                now["_id"],
                {"doc": vector_fields(self._set, *embedded[number], generation)},
                (now["_seq_no"], now["_primary_term"]),
            )
            for number, now in zip(embedded, latest, strict=True)
            if now and now["_source"]["number"] == number
        )
        write_bulk(lock.connection, lock.lease.guarding(updates))

    def add_unfinished(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """They are not kept: each would rewrite its whole document."""

    def finish(self, replaced: VectorSet | None) -> None:
        if replaced:
            self.drop()
            self._writer.put(replaced.number, self._set._replace(serving=True))

    def drop(self) -> None:
        self._writer.put(self._set.number, None)
