"""The object that a write transaction yields. Everything done through it is one commit."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from searchlab.store.annotations import LabelWriter
from searchlab.store.commit_state import (
    approximations,
    drop_approximations,
    live_files,
    write_setting,
)
from searchlab.store.document_writer import DocumentWriter
from searchlab.store.grades import GradeWriter
from searchlab.store.schema import as_database
from searchlab.store.segment_builder import SegmentBuilder
from searchlab.store.segments import SegmentWriter
from searchlab.store.transaction import (
    LOCK_SECONDS,
    erase_afterwards,
    side_transaction,
    transaction,
)
from searchlab.store.vector_sets import VectorSet, VectorSettings, list_sets
from searchlab.store.vector_writer import VectorWriter


class Writer(DocumentWriter):
    """Changes an index: its documents, and the segments, vectors and labels that follow them."""

    def __init__(
        self, folder: Path, connection: sqlite3.Connection, builder: SegmentBuilder
    ) -> None:
        super().__init__(folder, connection)
        database = as_database(connection)
        self.segments = SegmentWriter(folder, connection, builder)
        self.labels = LabelWriter(database)
        self._vector_sets = database.table("vector_sets")

    def texts(self) -> Iterator[str]:
        """The title and the text of every document."""
        return chain.from_iterable(self._connection.execute("SELECT title, text FROM documents"))

    def set_default_ranker(self, spec: str | None) -> None:
        write_setting(self._connection, "default_ranker", spec)

    def vector_sets(self) -> list[VectorSet]:
        return list_sets(self._connection)

    def add_vector_set(self, model: str, settings: VectorSettings, serving: bool) -> VectorSet:
        row = {"model": model, "settings": json.dumps(asdict(settings)), "serving": serving}
        self._vector_sets.insert(row)
        return self.vector_sets()[-1]

    def update_vector_set(self, vector_set: VectorSet) -> None:
        changes = {"model": vector_set.model, "settings": json.dumps(asdict(vector_set.settings))}
        self._vector_sets.update(vector_set.number, changes)

    def vectors(self, vector_set: VectorSet) -> VectorWriter:
        return VectorWriter(self.folder, self._connection, vector_set)

    def has_files(self, files: Collection[str]) -> bool:
        return live_files(self._connection).issuperset(files)

    def add_approximation(self, file: str, shard_sizes: dict[str, int]) -> None:
        """It replaces every approximate index that covers one of these shards."""
        drop_approximations(self._connection, lambda _, shards: bool(shards.keys() & shard_sizes))
        kept = approximations(self._connection)
        write_setting(self._connection, "approximations", kept | {file: shard_sizes})

    def purge(self) -> None:
        """Leave no trace of any document that was deleted or replaced."""
        self.segments.purge()
        for vector_set in self.vector_sets():
            self.vectors(vector_set).purge()
        self.labels.purge()
        erase_afterwards(self._connection)

    def compact(self) -> None:
        """Rewrite every segment and shard that is not full."""
        self.segments.compact()
        for vector_set in self.vector_sets():
            self.vectors(vector_set).merge_shards(thoroughly=True)
        erase_afterwards(self._connection)

    def finish(self) -> None:
        changes = self.changes
        if self.segments.is_stale or changes.added or changes.updated or changes.removed:
            self.segments.finish()
            write_setting(self._connection, "next_number", len(self._met))

    def _on_new(self, numbers: range, titles: Sequence[str], texts: Sequence[str]) -> None:
        self.segments.add(numbers, titles, texts)


@contextmanager
def open_writer(
    folder: Path, create: bool = False, patient: bool = False, seconds: float = LOCK_SECONDS
) -> Iterator[Writer]:
    """The arguments are those of `transaction`."""
    with (
        transaction(folder, create, patient, seconds) as connection,
        writer_on(folder, connection) as writer,
    ):
        yield writer


@contextmanager
def writer_on(folder: Path, connection: sqlite3.Connection) -> Iterator[Writer]:
    """For a repair, which also uses the transaction's connection directly."""
    with closing(SegmentBuilder()) as builder:
        yield (writer := Writer(folder, connection, builder))
        writer.finish()


@contextmanager
def open_grade_writer(folder: Path) -> Iterator[GradeWriter]:
    """Grades change no search, so readers keep the commit that they have loaded."""
    with side_transaction(folder) as connection:
        yield GradeWriter(as_database(connection))
