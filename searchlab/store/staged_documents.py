"""Documents in a scratch catalogue, which obeys the rules of an index but has no postings."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from searchlab.ingest.sources import SOURCE_FAILED
from searchlab.store.catalog import Catalog
from searchlab.store.document_writer import DocumentWriter, Omission
from searchlab.store.schema import create_catalog
from searchlab.store.stored_documents import StoredDocument

_OUTLINE = "(SELECT headings FROM outlines WHERE document = number)"


class StagedDocuments(DocumentWriter):
    """They are numbered from 1, in the order of the input."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self.omissions: list[Omission] = []
        self.index: Path | None = None  # the one that they were copied from
        self.size = 0

    def skip(self, omission: Omission) -> None:
        super().skip(omission)
        self.omissions.append(omission)

    def copy(self, document: StoredDocument) -> None:
        [(number,)] = self._catalog.execute(
            "INSERT INTO documents (checksum, file, id, title, text, metadata)"
            " VALUES (0, ?, ?, ?, ?, ?) RETURNING number",
            document[1:6],
        )
        self._save_outlines([number], [document.outline])

    def commit(self) -> None:
        """Call it after the last change, and before the first read."""
        self._catalog.execute("COMMIT")
        self.size = self._catalog.value("SELECT count(*) FROM documents")

    def texts(self, after: int) -> Iterator[tuple[int, str, str, str | None]]:
        return self._between(f"number, title, text, {_OUTLINE}", after + 1, self.size)

    def facts(self, first: int, last: int) -> list[tuple[str, str, str]]:
        return list(self._between("id, title, metadata", first, last))

    def digest(self, first: int, last: int) -> str:
        digest = hashlib.sha256()
        for *row, outline in self._between(f"id, title, text, metadata, {_OUTLINE}", first, last):
            row += [outline] * (outline is not None)
            digest.update(f"{[len(field) for field in row]}{''.join(row)}".encode())
        return digest.hexdigest()[:32]

    def _between(self, columns: str, first: int, last: int) -> Iterator[Any]:
        query = f"SELECT {columns} FROM documents WHERE number BETWEEN ? AND ? ORDER BY number"
        return self._catalog.execute(query, (first, last))


@contextmanager
def open_scratch_catalog(path: Path, output: Path) -> Iterator[StagedDocuments]:
    """The file goes when the block ends. `output` is made as private as the documents' files."""
    path.unlink(missing_ok=True)
    try:
        with closing(create_catalog(output, path)) as catalog:
            yield StagedDocuments(catalog)
    except sqlite3.DatabaseError as error:
        if SOURCE_FAILED in getattr(error, "__notes__", ()):  # It is the caller's own database.
            raise
        raise OSError(error) from error  # The job names its output, as for any failure of the disk.
    finally:
        path.unlink(missing_ok=True)
