"""The user's own queries and grades. They name documents by id, and so outlive every update."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UnknownIdError
from searchlab.ingest.judgments import Judgments
from searchlab.store.transaction import aside

# The first query adds them.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS queries (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL
);
-- A log. A document's last row is its grade, and an undo takes the very last row away.
CREATE TABLE IF NOT EXISTS gradings (
    number INTEGER PRIMARY KEY,
    query TEXT NOT NULL,
    document TEXT NOT NULL,
    grade INTEGER NOT NULL,
    checksum INTEGER NOT NULL  -- the document's, when it was graded
)
"""


class Graded(NamedTuple):
    queries: dict[str, str]  # in the order in which they were added
    grades: Judgments  # of the queries that have any
    changed: set[tuple[str, str]]  # each query and document that has changed since its grade

    @property
    def total(self) -> int:
        return sum(map(len, self.grades.values()))


def read_graded(connection: sqlite3.Connection) -> Graded:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'gradings'").fetchone():
        return Graded({}, {}, set())
    graded = Graded(stored_queries(connection), {}, set())
    for query, document, grade, has_changed in connection.execute(
        "SELECT query, document, grade, gradings.checksum != documents.checksum"
        " FROM gradings LEFT JOIN documents ON id = document ORDER BY gradings.number"
    ):
        graded.grades.setdefault(query, {})[document] = grade
        (graded.changed.add if has_changed else graded.changed.discard)((query, document))
    return graded


def stored_queries(connection: sqlite3.Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT id, text FROM queries ORDER BY number"))


@contextmanager
def grading(folder: Path) -> Iterator[sqlite3.Connection]:
    """The transaction that the functions below need."""
    with aside(folder) as connection:
        for statement in _SCHEMA.split(";"):
            connection.execute(statement)
        yield connection


def store_queries(connection: sqlite3.Connection, queries: dict[str, str]) -> None:
    connection.executemany("INSERT INTO queries VALUES (NULL, ?, ?)", queries.items())


def drop_query(connection: sqlite3.Connection, query: str) -> None:
    _check_query(connection, query)
    connection.execute("DELETE FROM queries WHERE id = ?", (query,))
    connection.execute("DELETE FROM gradings WHERE query = ?", (query,))


def checksum_of(connection: sqlite3.Connection, document: str) -> int:
    """0 for a document that has just gone."""
    row = connection.execute("SELECT checksum FROM documents WHERE id = ?", (document,)).fetchone()
    return row[0] if row else 0


def store_grade(
    connection: sqlite3.Connection, query: str, document: str, grade: int, checksum: int | None
) -> None:
    """`checksum` is the document's when it was shown. By default, it is as it is now."""
    _check_query(connection, query)
    if not connection.execute(
        "INSERT INTO gradings SELECT NULL, ?, id, ?, coalesce(?, checksum)"
        " FROM documents WHERE id = ?",
        (query, grade, checksum, document),
    ).rowcount:
        raise UnknownIdError(f"No document has the id {document!r}.")


def drop_last_grade(connection: sqlite3.Connection) -> tuple[str, str, int] | None:
    dropped = connection.execute(
        "DELETE FROM gradings WHERE number = (SELECT max(number) FROM gradings)"
        " RETURNING query, document, grade"
    ).fetchall()
    return dropped[0] if dropped else None


def _check_query(connection: sqlite3.Connection, query: str) -> None:
    if not connection.execute("SELECT 1 FROM queries WHERE id = ?", (query,)).fetchone():
        raise UnknownIdError(f"No stored query has the id {query!r}.")
