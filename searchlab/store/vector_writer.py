"""Change the shards of one vector set, inside a transaction."""

import json
import logging
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.errors import DamageError
from searchlab.store.checksums import checked_file
from searchlab.store.commit_state import drop_approximations, live_files
from searchlab.store.merge_policy import Occupancy, plan_merge
from searchlab.store.transaction import new_file
from searchlab.store.vector_sets import StoredShard, VectorSet, list_shards
from searchlab.vectors.passage_rows import SHARD_ROWS, PassageRow
from searchlab.vectors.shard import Shard, write_shard

log = logging.getLogger(__name__)


class VectorWriter:
    def __init__(self, folder: Path, connection: sqlite3.Connection, vector_set: VectorSet) -> None:
        self._folder = folder
        self._connection = connection
        self._set = vector_set

    def add_shard(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """Store all the rows of some documents, and drop the unfinished rows that they replace."""
        self._insert(self._set.number, rows, vectors)
        finished = {row.document for row in rows}
        for shard in self._unfinished():
            if finished.issuperset(shard.documents.tolist()):
                drop_shard_file(self._connection, shard.file)

    def add_unfinished(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """Keep the rows of half-embedded documents for a resumed run. No search sees them."""
        self._insert(-self._set.number, rows, vectors)

    def drop_unfinished(self) -> None:
        for shard in self._unfinished():
            drop_shard_file(self._connection, shard.file)

    def merge_shards(self, thoroughly: bool = False) -> None:
        """Join small shards, and drop the rows of documents that have gone."""
        shards = list_shards(self._connection, self._set.number)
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
            drop_shard_file(self._connection, shard.file)
            if rows and (len(rows) >= SHARD_ROWS or place == chosen[-1]):
                self._insert(self._set.number, rows, np.concatenate(vectors))
                rows, vectors = [], []

    def purge(self) -> None:
        """Leave nothing of the documents that have gone from the catalogue.

        An approximate index that may hold their codes goes too, and must be built again.
        """
        for set_number in (self._set.number, -self._set.number):
            for shard in list_shards(self._connection, set_number):
                kept = self._live_rows(shard.documents)
                if len(kept) == len(shard.documents):
                    continue
                try:
                    if len(kept):
                        self._insert(set_number, *self._read(shard, kept))
                except (DamageError, FileNotFoundError):
                    log.warning("%s was damaged; run `embed` to make it again.", shard.file)
                drop_shard_file(self._connection, shard.file)
        files = live_files(self._connection)
        drop_approximations(self._connection, lambda _, shards: not files.issuperset(shards))

    def drop(self) -> None:
        self.drop_unfinished()
        for shard in list_shards(self._connection, self._set.number):
            drop_shard_file(self._connection, shard.file)
        self._connection.execute("DELETE FROM vector_sets WHERE number = ?", (self._set.number,))

    def take_place_of(self, old: VectorSet) -> None:
        """This set inherits the old one's number, which decides the index's default model."""
        self.drop_unfinished()
        VectorWriter(self._folder, self._connection, old).drop()
        numbers = (old.number, self._set.number)
        self._connection.execute("UPDATE shards SET vector_set = ? WHERE vector_set = ?", numbers)
        self._connection.execute(
            "UPDATE vector_sets SET number = ?, serving = 1 WHERE number = ?", numbers
        )

    def _unfinished(self) -> list[StoredShard]:
        return list_shards(self._connection, -self._set.number)

    def _insert(self, set_number: int, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """A document that was deleted while it was being embedded must leave no vector."""
        documents = np.array(
            [row.document if row.input_hash else -row.document for row in rows], "<i8"
        )
        if not len(live := self._live_rows(documents)):
            return
        path = new_file(self._folder, "faiss")
        write_shard(path, vectors if len(live) == len(rows) else vectors[live])
        [(shard,)] = self._connection.execute(
            "INSERT INTO shards VALUES (NULL, ?, ?, ?) RETURNING number",
            (set_number, path.name, documents[live].tobytes()),
        )
        self._connection.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)",
            ((shard, place, *rows[row]) for place, row in enumerate(live.tolist())),
        )

    def _read(self, shard: StoredShard, places: Longs) -> tuple[list[PassageRow], Floats]:
        passages = self._connection.execute(
            "SELECT document, start, end, input_hash FROM passages WHERE shard = ? ORDER BY row",
            (shard.number,),
        ).fetchall()
        rows = [PassageRow(*passages[place]) for place in places]
        file = checked_file(self._folder, self._connection, shard.file)
        return rows, Shard(file).fetch(places)

    def _live_rows(self, documents: Longs) -> Longs:
        live = self._connection.execute(
            "SELECT number FROM documents WHERE number IN (SELECT value FROM json_each(?))",
            (json.dumps(np.unique(np.abs(documents)).tolist()),),
        )
        return np.flatnonzero(np.isin(np.abs(documents), [number for (number,) in live]))


def drop_shard_file(connection: sqlite3.Connection, file: str) -> None:
    dropped = connection.execute("DELETE FROM shards WHERE file = ? RETURNING number", (file,))
    connection.executemany("DELETE FROM passages WHERE shard = ?", dropped.fetchall())
