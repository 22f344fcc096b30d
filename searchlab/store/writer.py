"""Add, replace and remove documents."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchlab.errors import InputError
from searchlab.ingest.documents import Document
from searchlab.store.catalog import read_setting, write_setting
from searchlab.store.segments import SegmentWriter
from searchlab.store.sources import STREAM, Source, list_sources
from searchlab.store.transaction import transaction

_BATCH_DOCUMENTS = 512
_BATCH_CHARACTERS = 4_000_000


@dataclass
class Changes:
    """How many documents an update touched."""

    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: int = 0


class Writer:
    def __init__(self, connection: sqlite3.Connection, segments: SegmentWriter) -> None:
        self.connection = connection
        self.segments = segments
        self.changes = Changes()
        # For each document number ever given out, whether this update has met its id. 0 is unused.
        self._met = bytearray(read_setting(connection, "next_number") or 1)

    def put(self, source: Source, documents: Iterable[Document], reread: Collection[int]) -> None:
        """`reread` numbers the files that this update reads. A document may move between them."""
        sources = {known.number: known for known in list_sources(self.connection)}
        for batch in _batches(documents):
            stored = self._look_up([document.id for document in batch])
            new_rows, replaced, moved = [], [], []
            for document in batch:
                content = document[:4]
                if old := stored.get(document.id):
                    number, owner, is_same = old[0], old[1], old[2:] == content
                    if owner != source.number:
                        self._check_move(document, number, is_same, sources[owner], reread)
                        moved.append((source.number, number))
                        stored[document.id] = (number, source.number, *old[2:])
                    if is_same:
                        self._keep(number)
                        continue
                    if self._met[number]:
                        cause = f"an earlier, different document has the id {document.id!r}"
                        raise InputError(document.file, document.line, cause)
                    replaced.append(number)
                stored[document.id] = row = (len(self._met), source.number, *content)
                self._met.append(True)
                new_rows.append(row)
                self.segments.add(row[0], document.title, document.text)
            self._delete(replaced)
            self.connection.executemany("UPDATE documents SET source = ? WHERE number = ?", moved)
            self.connection.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?)", new_rows)
            self.changes.added += len(new_rows) - len(replaced)
            self.changes.updated += len(replaced)

    def unmet(self, source: Source) -> list[int]:
        """The source's documents that this update has not come across."""
        query = "SELECT number FROM documents WHERE source = ?"
        rows = self.connection.execute(query, (source.number,))
        return [number for (number,) in rows if not self._met[number]]

    def locate(self, ids: list[str]) -> dict[str, tuple[int, int]]:
        """The number and the source of each of these documents that exists."""
        return {key: (row[0], row[1]) for key, row in self._look_up(ids).items()}

    def remove(self, numbers: Collection[int]) -> None:
        self._delete(numbers)
        self.changes.removed += len(numbers)

    def finish(self) -> None:
        changes = self.changes
        if self.segments.is_stale or changes.added or changes.updated or changes.removed:
            self.segments.finish()
            write_setting(self.connection, "next_number", len(self._met))

    def _look_up(self, ids: list[str]) -> dict[str, tuple[Any, ...]]:
        rows = self.connection.execute(
            "SELECT documents.* FROM json_each(?) JOIN documents ON documents.id = value",
            (json.dumps(ids),),
        )
        return {row[2]: row for row in rows}

    def _check_move(
        self, document: Document, number: int, is_same: bool, owner: Source, reread: Collection[int]
    ) -> None:
        was_renamed = is_same and owner.path != STREAM and not os.path.lexists(owner.path)
        if self._met[number] or not (owner.number in reread or was_renamed):
            cause = (
                f"the id {document.id!r} belongs to {owner}; keep them apart with --id-prefix, "
                "or drop that source with `delete --source`"
            )
            raise InputError(document.file, document.line, cause)

    def _keep(self, number: int) -> None:
        if self._met[number]:
            self.changes.skipped += 1  # An exact copy of an earlier record.
        else:
            self.changes.unchanged += 1
        self._met[number] = True

    def _delete(self, numbers: Iterable[int]) -> None:
        self.connection.executemany("DELETE FROM documents WHERE number = ?", zip(numbers))


def _batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch, characters = [], 0
    for document in documents:
        batch.append(document)
        characters += len(document.title) + len(document.text) + len(document.metadata)
        if len(batch) == _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    yield batch


@contextmanager
def writing(folder: Path, create: bool = False) -> Iterator[Writer]:
    """Everything in the block is one commit."""
    with transaction(folder, create) as connection, ThreadPoolExecutor(1) as pool:
        writer = Writer(connection, SegmentWriter(folder, connection, pool))
        yield writer
        writer.finish()
