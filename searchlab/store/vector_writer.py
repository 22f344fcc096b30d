"""Change the shards of one vector set, inside a transaction."""

import logging
from collections.abc import Sequence

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.errors import DamageError
from searchlab.store.catalog import Catalog
from searchlab.store.checksums import checked_file
from searchlab.store.merge_policy import Occupancy, plan_merge
from searchlab.store.stored_documents import files_of
from searchlab.store.transaction import new_file
from searchlab.store.vector_sets import StoredShard, VectorSet, list_shards
from searchlab.vectors.passage_rows import SHARD_ROWS, PassageRow
from searchlab.vectors.shard import Shard, write_shard

log = logging.getLogger(__name__)


class VectorWriter:
    """A folder's `SetWriter`."""

    def __init__(self, catalog: Catalog, vector_set: VectorSet) -> None:
        self._catalog = catalog
        self._set = vector_set

    def add_shard(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """Store all the rows of some documents, and drop the unfinished rows that they replace."""
        self._insert(self._set.number, rows, vectors)
        finished = {row.document for row in rows}
        for shard in list_shards(self._catalog, -self._set.number):
            if finished.issuperset(shard.documents.tolist()):
                drop_shard_file(self._catalog, shard.file)

    def add_unfinished(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """Keep the rows of half-embedded documents for a resumed run. No search sees them."""
        self._insert(-self._set.number, rows, vectors)

    def finish(self, replaced: VectorSet | None) -> None:
        self._drop_unfinished()
        self.merge_shards()
        if replaced:
            self._take_place_of(replaced)

    def _drop_unfinished(self) -> None:
        for shard in list_shards(self._catalog, -self._set.number):
            drop_shard_file(self._catalog, shard.file)

    def merge_shards(self, thoroughly: bool = False) -> None:
        """Join small shards, and drop the rows of documents that have gone."""
        shards = list_shards(self._catalog, self._set.number)
        live = [self._live_rows(shard.documents) for shard in shards]
        pieces = [
            Occupancy(len(rows) / SHARD_ROWS, len(rows) / len(shard.documents))
            for shard, rows in zip(shards, live, strict=True)
        ]
        rows: list[PassageRow] = []
        vectors = []
        chosen = plan_merge(pieces, thoroughly)
        for place in chosen:
            shard = shards[place]
            if len(live[place]):
                more_rows, more_vectors = self._read(shard, live[place])
                rows += more_rows
                vectors.append(more_vectors)
            drop_shard_file(self._catalog, shard.file)
            if rows and (len(rows) >= SHARD_ROWS or place == chosen[-1]):
                self._insert(self._set.number, rows, np.concatenate(vectors))
                rows, vectors = [], []

    def purge(self) -> None:
        """Leave nothing of the documents that have gone from the catalogue.

        An approximate index that may hold their codes goes too, and must be built again.
        """
        for set_number in (self._set.number, -self._set.number):
            for shard in list_shards(self._catalog, set_number):
                kept = self._live_rows(shard.documents)
                if len(kept) == len(shard.documents):
                    continue
                try:
                    if len(kept):
                        self._insert(set_number, *self._read(shard, kept))
                except (DamageError, FileNotFoundError):
                    log.warning("%s was damaged; run `embed` to make it again.", shard.file)
                drop_shard_file(self._catalog, shard.file)
        files = self._catalog.live_files()
        self._catalog.drop_approximations(lambda _, shards: not files.issuperset(shards))

    def drop(self) -> None:
        self._drop_unfinished()
        for shard in list_shards(self._catalog, self._set.number):
            drop_shard_file(self._catalog, shard.file)
        self._catalog.execute("DELETE FROM vector_sets WHERE number = ?", (self._set.number,))

    def _take_place_of(self, old: VectorSet) -> None:
        """This set inherits the old one's number, which decides the index's default model."""
        VectorWriter(self._catalog, old).drop()
        numbers = (old.number, self._set.number)
        self._catalog.execute("UPDATE shards SET vector_set = ? WHERE vector_set = ?", numbers)
        self._catalog.execute(
            "UPDATE vector_sets SET number = ?, serving = 1 WHERE number = ?", numbers
        )

    def _insert(self, set_number: int, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """A document that was deleted while it was being embedded must leave no vector."""
        documents = np.array(
            [row.document if row.input_hash else -row.document for row in rows], "<i8"
        )
        if not len(live := self._live_rows(documents)):
            return
        path = new_file(self._catalog.folder, "faiss")
        write_shard(path, vectors if len(live) == len(rows) else vectors[live])
        [(shard,)] = self._catalog.execute(
            "INSERT INTO shards VALUES (NULL, ?, ?, ?) RETURNING number",
            (set_number, path.name, documents[live].tobytes()),
        )
        self._catalog.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)",
            ((shard, place, *rows[row]) for place, row in enumerate(live.tolist())),
        )

    def _read(self, shard: StoredShard, places: Longs) -> tuple[list[PassageRow], Floats]:
        passages = self._catalog.execute(
            "SELECT document, start, end, input_hash FROM passages WHERE shard = ? ORDER BY row",
            (shard.number,),
        ).fetchall()
        rows = [PassageRow(*passages[place]) for place in places]
        return rows, Shard(checked_file(self._catalog, shard.file)).fetch(places)

    def _live_rows(self, documents: Longs) -> Longs:
        live = list(files_of(self._catalog, np.unique(np.abs(documents)).tolist()))
        return np.flatnonzero(np.isin(np.abs(documents), live))


def drop_shard_file(catalog: Catalog, file: str) -> None:
    dropped = catalog.execute("DELETE FROM shards WHERE file = ? RETURNING number", (file,))
    catalog.executemany("DELETE FROM passages WHERE shard = ?", dropped.fetchall())
