"""Changes to a vector set. Each runs inside a transaction."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.encoding.job import SHARD_ROWS, Row
from searchlab.errors import SearchlabError
from searchlab.store.checksums import find_damage
from searchlab.store.merging import Piece, plan_merge
from searchlab.store.transaction import new_file
from searchlab.store.vector_sets import VectorSet, list_shards
from searchlab.vectors.shard import Shard, write_shard


class VectorWriter:
    def __init__(self, folder: Path, connection: sqlite3.Connection, vector_set: VectorSet) -> None:
        self._folder = folder
        self._connection = connection
        self._set = vector_set

    def add_shard(self, rows: Sequence[Row], vectors: Floats) -> None:
        path = new_file(self._folder, "faiss")
        write_shard(path, vectors)
        documents = [row.document if row.input_hash else -row.document for row in rows]
        [(shard,)] = self._connection.execute(
            "INSERT INTO shards VALUES (NULL, ?, ?, ?) RETURNING number",
            (self._set.number, path.name, np.array(documents, "<i8").tobytes()),
        )
        self._connection.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)",
            ((shard, place, *row) for place, row in enumerate(rows)),
        )

    def merge_shards(self, thoroughly: bool = False) -> None:
        """Join small shards, and drop the rows of documents that have gone."""
        shards = list_shards(self._connection, self._set.number)
        live = [self._live_rows(shard.number) for shard in shards]
        pieces = [
            Piece(len(rows) / SHARD_ROWS, len(rows) / len(shard.documents))
            for shard, rows in zip(shards, live, strict=True)
        ]
        rows: list[Row] = []
        vectors = []
        chosen = plan_merge(pieces, thoroughly)
        for place in chosen:
            shard = shards[place]
            passages = self._connection.execute(
                "SELECT document, start, end, input_hash FROM passages"
                " WHERE shard = ? ORDER BY row",
                (shard.number,),
            ).fetchall()
            rows += [Row(*passages[row]) for row in live[place]]
            if len(live[place]):
                # A copy would get a checksum of its own, which would hide the damage.
                if fault := find_damage(self._folder, self._connection, shard.file):
                    path = self._folder / shard.file
                    raise SearchlabError(f"{path} is {fault}; run `check --repair`.")
                vectors.append(Shard(self._folder / shard.file).fetch(live[place]))
            drop_shard_file(self._connection, shard.file)
            if rows and (len(rows) >= SHARD_ROWS or place == chosen[-1]):
                self.add_shard(rows, np.concatenate(vectors))
                rows, vectors = [], []

    def drop(self) -> None:
        for shard in list_shards(self._connection, self._set.number):
            drop_shard_file(self._connection, shard.file)
        self._connection.execute("DELETE FROM vector_sets WHERE number = ?", (self._set.number,))

    def take_place_of(self, old: VectorSet) -> None:
        """This set inherits the old one's number, which decides the index's default model."""
        VectorWriter(self._folder, self._connection, old).drop()
        numbers = (old.number, self._set.number)
        self._connection.execute("UPDATE shards SET vector_set = ? WHERE vector_set = ?", numbers)
        self._connection.execute(
            "UPDATE vector_sets SET number = ?, serving = 1 WHERE number = ?", numbers
        )

    def _live_rows(self, shard: int) -> Longs:
        rows = self._connection.execute(
            "SELECT row FROM passages JOIN documents ON document = number"
            " WHERE shard = ? ORDER BY row",
            (shard,),
        )
        return np.array([row for (row,) in rows], np.int64)


def drop_shard_file(connection: sqlite3.Connection, file: str) -> None:
    dropped = connection.execute("DELETE FROM shards WHERE file = ? RETURNING number", (file,))
    connection.executemany("DELETE FROM passages WHERE shard = ?", dropped.fetchall())
