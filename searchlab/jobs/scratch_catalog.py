"""Read sources into a scratch catalogue, by the rules of `index` but with no postings.

So a bad record or a repeated id fails before any embedding, and a job sees one fixed input.
"""

import hashlib
import json
import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.encoders.passage_stream import Text
from searchlab.errors import UsageError
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.jobs.refresh_source import Input
from searchlab.jobs.update_index import read_sources
from searchlab.progress import Progress
from searchlab.store.access import Privacy
from searchlab.store.catalog import CATALOG, create_catalog
from searchlab.store.checksums import verify_document
from searchlab.store.location import locate_data
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.store.stored_parts import picture_numbers
from searchlab.store.writer import COPY, CatalogWriter, Omission
from searchlab.vector_files.output import Output

log = logging.getLogger(__name__)


class _StagingWriter(CatalogWriter):
    def __init__(self, connection: sqlite3.Connection, output: Path) -> None:
        super().__init__(connection)
        self.omissions: list[Omission] = []
        self._privacy = Privacy(output)

    def skip(self, omission: Omission) -> None:
        super().skip(omission)
        self.omissions.append(omission)

    def admit(self, file: Path) -> None:
        self._privacy.admit(file)


class Staged:
    """Its documents are numbered from 1, in the order of the input."""

    def __init__(self, writer: _StagingWriter, index: Path | None) -> None:
        self._connection = connection = writer.connection
        self.omissions = writer.omissions
        self.copies = sum(omission.reason == COPY for omission in self.omissions)
        self.index = index
        self.size: int = connection.execute("SELECT count(*) FROM documents").fetchone()[0]

    def texts(self, after: int) -> Iterator[Text]:
        return self._between("number, title, text", after + 1, self.size)

    def facts(self, first: int, last: int) -> list[tuple[str, str, str]]:
        return list(self._between("id, title, metadata", first, last))

    def digest(self, first: int, last: int) -> str:
        digest = hashlib.sha256()
        for row in self._between("id, title, text, metadata", first, last):
            digest.update(f"{[len(own) for own in row]}{''.join(row)}".encode())
        return digest.hexdigest()[:32]

    def _between(self, columns: str, first: int, last: int) -> Iterator[Any]:
        query = f"SELECT {columns} FROM documents WHERE number BETWEEN ? AND ? ORDER BY number"
        return self._connection.execute(query, (first, last))


@contextmanager
def staged(
    output: Output, inputs: Sequence[Input], reading: ReaderArguments, progress: Progress
) -> Iterator[Staged]:
    paths = [locate_data(own) for own in inputs if isinstance(own, str | os.PathLike)]
    index = next((Path(own) for own in paths if Path(own, CATALOG).exists()), None)
    if index and (len(inputs) > 1 or any(own is not None for own in reading.values())):
        raise UsageError("An index must be the only source, and takes no options for reading.")
    if reading.get("images"):
        raise UsageError("encode takes text only; for pictures, use `index --images` and `embed`.")
    path = output.work / "documents.db"
    path.unlink(missing_ok=True)
    try:
        with closing(create_catalog(path)) as connection:
            connection.execute("BEGIN")
            writer = _StagingWriter(connection, output.folder)
            if index:
                writer.admit(index / CATALOG)
                Reader(index).read(lambda snapshot: _copy(snapshot, writer))
            else:
                read_sources(
                    writer, inputs, reading, False, lambda done: progress("Reading", done, None)
                )
            connection.execute("COMMIT")
            yield Staged(writer, index)
    finally:
        path.unlink(missing_ok=True)


def _copy(snapshot: Snapshot, writer: CatalogWriter) -> None:
    columns = "file, checksum, id, metadata, title, text"
    if pictures := picture_numbers(snapshot.connection).tolist():
        log.warning("encode takes text only, so pictures are left out: %d.", len(pictures))
    for stored in snapshot.documents(np.array(pictures)):
        writer.skip(Omission(str(snapshot.folder), None, stored.id, "it is a picture"))
    rows = snapshot.connection.execute(
        f"SELECT {columns} FROM documents"
        " WHERE number NOT IN (SELECT value FROM json_each(?)) ORDER BY number",
        (json.dumps(pictures),),
    )
    for row in rows:  # executemany would not hear Ctrl-C.
        _, checksum, key, metadata, title, text = row
        verify_document(snapshot.folder, checksum, (key, title, text, metadata))
        writer.connection.execute(
            f"INSERT INTO documents ({columns}) VALUES (?, ?, ?, ?, ?, ?)", row
        )
