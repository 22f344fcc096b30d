"""The queries and grades of an index that has no catalogue here, in a SQLite file of their own."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from searchlab.errors import UnavailableError
from searchlab.store.catalog import BUSY_SECONDS, Catalog
from searchlab.store.graded_documents import GradedDocuments
from searchlab.store.grades import GradeTables
from searchlab.store.schema import add_grade_tables

GRADE_FILE = "grades.db"


def read_grade_file(folder: Path, documents: GradedDocuments) -> GradeTables:
    """A copy in memory, so that a long job sees one state of the grades and holds no lock."""
    tables = GradeTables(copy := _connect(":memory:"), documents)
    weakref.finalize(tables, copy.close)
    with _explained(file := folder / GRADE_FILE):
        if file.exists():
            with closing(_connect(file)) as stored:
                stored.backup(copy)
        add_grade_tables(copy)
    return tables


@contextmanager
def grade_file_transaction(folder: Path, documents: GradedDocuments) -> Iterator[GradeTables]:
    with _explained(file := folder / GRADE_FILE):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with closing(_connect(file)) as stored:  # Closing rolls back.
            stored.execute("PRAGMA synchronous = EXTRA")
            stored.execute("BEGIN IMMEDIATE")
            add_grade_tables(stored)
            yield GradeTables(stored, documents)
            stored.execute("COMMIT")


def _connect(file: Path | str) -> Catalog:
    return sqlite3.connect(
        file, BUSY_SECONDS, isolation_level=None, check_same_thread=False, factory=Catalog
    )


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnavailableError(f"Cannot use the grades in {file}: {cause}.") from error
