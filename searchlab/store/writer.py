"""Add and replace documents."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.errors import InputError
from searchlab.ingest.documents import Document
from searchlab.store.catalog import read_analyzer, read_setting, write_setting
from searchlab.store.segments import SegmentWriter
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
        self._connection = connection
        self._segments = segments
        # For each document number ever given out, whether this update has met its id. 0 is unused.
        self._met = bytearray(read_setting(connection, "next_number") or 1)
        self.changes = Changes()

    def put(self, documents: Iterable[Document]) -> None:
        batch, characters = [], 0
        for document in documents:
            batch.append(document)
            characters += len(document.text)
            if len(batch) == _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS:
                self._put_batch(batch)
                batch, characters = [], 0
        self._put_batch(batch)

    def finish(self) -> None:
        changes = self.changes
        is_new = read_setting(self._connection, "summary") is None
        if is_new or changes.added or changes.updated or changes.removed:
            self._segments.finish()
            write_setting(self._connection, "next_number", len(self._met))

    def _put_batch(self, batch: list[Document]) -> None:
        stored = {
            row[1]: row
            for row in self._connection.execute(
                "SELECT number, documents.id, title, text, metadata"
                " FROM json_each(?) JOIN documents ON documents.id = value",
                (json.dumps([document.id for document in batch]),),
            )
        }
        new_rows, replaced = [], []
        for document in batch:
            content = document[:4]
            if old := stored.get(document.id):
                if old[1:] == content:
                    self._keep(old[0])
                    continue
                if self._met[old[0]]:
                    cause = f"an earlier, different document has the id {document.id!r}"
                    raise InputError(document.file, document.line, cause)
                replaced.append(old[:1])
            number = len(self._met)
            self._met.append(True)
            stored[document.id] = row = (number, *content)
            new_rows.append(row)
            self._segments.add(number, document.title, document.text)
        self._connection.executemany("DELETE FROM documents WHERE number = ?", replaced)
        self._connection.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", new_rows)
        self.changes.added += len(new_rows) - len(replaced)
        self.changes.updated += len(replaced)

    def _keep(self, number: int) -> None:
        if self._met[number]:
            self.changes.skipped += 1  # An exact copy of an earlier record.
        else:
            self.changes.unchanged += 1
        self._met[number] = True


@contextmanager
def writing(folder: Path) -> Iterator[Writer]:
    """Everything in the block is one commit, which creates the index if need be."""
    with transaction(folder, create=True) as connection, ThreadPoolExecutor(1) as pool:
        if read_setting(connection, "analysis") is None:
            write_setting(connection, "analysis", asdict(Analyzer()))
        writer = Writer(
            connection, SegmentWriter(folder, connection, read_analyzer(connection), pool)
        )
        yield writer
        writer.finish()
