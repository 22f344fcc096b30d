"""Documents in a scratch catalogue, which obeys the rules of an index but has no postings."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from searchlab.ingest.sources import SOURCE_FAILED
from searchlab.store.block_writer import batches
from searchlab.store.catalog import Catalog
from searchlab.store.document_writer import DocumentWriter, Omission
from searchlab.store.schema import create_catalog
from searchlab.store.stored_documents import StoredDocument, read_documents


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

    def copy(self, documents: Iterable[StoredDocument]) -> None:
        """Take an index's documents, in place of any source's."""
        numbered = (stored._replace(number=number) for number, stored in enumerate(documents, 1))
        for batch in batches(numbered):
            self._blocks.copy(batch)
            self._save_outlines([one.number for one in batch], [one.outline for one in batch])

    def commit(self) -> None:
        """Call it after the last change, and before the first read."""
        self._catalog.execute("COMMIT")
        self.size = self._catalog.value("SELECT count(*) FROM documents")

    def texts(self, after: int) -> Iterator[tuple[int, str, str, str | None]]:
        for stored in self._between(after + 1, self.size):
            yield stored.number, stored.title, stored.text, stored.outline

    def facts(self, first: int, last: int) -> list[tuple[str, str, str]]:
        return [(stored.id, stored.title, stored.metadata) for stored in self._between(first, last)]

    def digest(self, first: int, last: int) -> str:
        digest = hashlib.sha256()
        for stored in self._between(first, last):
            row = [stored.id, stored.title, stored.text, stored.metadata]
            row += [] if stored.outline is None else [stored.outline]
            digest.update(f"{[len(field) for field in row]}{''.join(row)}".encode())
        return digest.hexdigest()[:32]

    def _between(self, first: int, last: int) -> Iterator[StoredDocument]:
        return read_documents(self._catalog, range(first, last + 1))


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
