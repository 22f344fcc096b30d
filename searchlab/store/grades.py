"""The user's own queries and grades. They name documents by id, and so outlive every update."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import SearchlabError, UnknownIdError
from searchlab.store.catalog import read_setting, write_setting
from searchlab.store.transaction import aside

# The first query adds them.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS queries (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL
);
-- A log. A document's last row is its grade, and an undo takes a last row away.
CREATE TABLE IF NOT EXISTS gradings (
    number INTEGER PRIMARY KEY,
    query TEXT NOT NULL,
    document TEXT NOT NULL,
    grade INTEGER NOT NULL,
    checksum INTEGER NOT NULL  -- the document's, when it was graded
)
"""


_RANKERS = "pooled_rankers"


class StaleGradeError(SearchlabError):
    """A change to a grade that someone else has changed since it was read."""


class Version(NamedTuple):
    """What a grader saw of one query and document."""

    checksum: int  # the document's; 0 if the index does not have it
    revision: int  # how many rows the log had for the pair


class Graded(NamedTuple):
    queries: dict[str, str]  # in the order in which they were added
    grades: dict[str, dict[str, int]]  # by query and document, for the queries that have any
    changed: set[tuple[str, str]]  # each query and document that has changed since its grade

    @property
    def total(self) -> int:
        return sum(map(len, self.grades.values()))


def read_graded(connection: sqlite3.Connection) -> Graded:
    if not _has_tables(connection):
        return Graded({}, {}, set())
    graded = Graded(stored_queries(connection), {}, set())
    for query, document, grade, has_changed in connection.execute(
        "SELECT query, document, grade, gradings.checksum != documents.checksum"
        " FROM gradings LEFT JOIN documents ON id = document ORDER BY gradings.number"
    ):
        graded.grades.setdefault(query, {})[document] = grade
        (graded.changed.add if has_changed else graded.changed.discard)((query, document))
    return graded


def has_grades(connection: sqlite3.Connection) -> bool:
    return _has_tables(connection) and bool(connection.execute("SELECT 1 FROM gradings").fetchone())


def latest_grades(
    connection: sqlite3.Connection, query: str | None, start: int, count: int
) -> list[tuple[str, str, str, str, int]]:
    """The query's id and text, the document's id and title, and the grade; the latest first."""
    if not _has_tables(connection):
        return []
    return connection.execute(
        "SELECT query, queries.text, document, coalesce(substr(title, 1, 200), ''), grade FROM"
        " (SELECT max(number) AS latest, query, document, grade FROM gradings"
        "  WHERE query = coalesce(?, query) GROUP BY query, document"
        "  ORDER BY latest DESC LIMIT ? OFFSET ?)"
        " JOIN queries ON queries.id = query LEFT JOIN documents ON documents.id = document"
        " ORDER BY latest DESC",
        (query, count, start),
    ).fetchall()


def read_rankers(connection: sqlite3.Connection) -> list[str]:
    """Those whose hits are graded. There are none until they are chosen or a grade is given."""
    return read_setting(connection, _RANKERS) or []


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


def store_rankers(connection: sqlite3.Connection, specs: Sequence[str]) -> None:
    write_setting(connection, _RANKERS, list(specs))


def versions(connection: sqlite3.Connection, pairs: Sequence[tuple[str, str]]) -> list[Version]:
    """Of each query and document."""
    if not pairs:
        return []
    revisions = Counter(connection.execute("SELECT query, document FROM gradings"))
    return [Version(checksum_of(connection, pair[1]), revisions[pair]) for pair in pairs]


def store_grade(
    connection: sqlite3.Connection, query: str, document: str, grade: int, seen: Version | None
) -> None:
    """With no version `seen`, the grade is for the document as it is now, and replaces any."""
    _check_query(connection, query)
    if seen and len(_history(connection, query, document)) != seen.revision:
        raise StaleGradeError(
            f"The grade of {document!r} has changed since it was shown, so this one was not stored."
        )
    if not connection.execute(
        "INSERT INTO gradings SELECT NULL, ?, id, ?, coalesce(?, checksum)"
        " FROM documents WHERE id = ?",
        (query, grade, seen and seen.checksum, document),
    ).rowcount:
        raise UnknownIdError(f"No document has the id {document!r}.")


def store_grades(connection: sqlite3.Connection, rows: Iterable[tuple[str, str, int]]) -> None:
    """Also for documents that the index lacks, just as a deleted one keeps its grade."""
    connection.executemany(
        "INSERT INTO gradings VALUES (NULL, ?, ?, ?, ?)",
        [(query, key, grade, checksum_of(connection, key)) for query, key, grade in rows],
    )


def drop_last_grade(connection: sqlite3.Connection) -> tuple[str, str, int] | None:
    dropped = connection.execute(
        "DELETE FROM gradings WHERE number = (SELECT max(number) FROM gradings)"
        " RETURNING query, document, grade"
    ).fetchall()
    return dropped[0] if dropped else None


def drop_grade(
    connection: sqlite3.Connection, query: str, document: str, grade: int, seen: Version | None
) -> None:
    """Take back what `store_grade` did with the same arguments, if that is still the grade."""
    history = _history(connection, query, document)
    if not history or history[-1][1] != grade or (seen and len(history) != seen.revision + 1):
        raise StaleGradeError(
            f"The grade of {document!r} has changed since it was given, so it was not taken back."
        )
    connection.execute("DELETE FROM gradings WHERE number = ?", (history[-1][0],))


def _history(connection: sqlite3.Connection, query: str, document: str) -> list[tuple[int, int]]:
    return connection.execute(
        "SELECT number, grade FROM gradings WHERE query = ? AND document = ? ORDER BY number",
        (query, document),
    ).fetchall()


def checksum_of(connection: sqlite3.Connection, document: str) -> int:
    """0 for a document that the index lacks."""
    row = connection.execute("SELECT checksum FROM documents WHERE id = ?", (document,)).fetchone()
    return row[0] if row else 0


def _has_tables(connection: sqlite3.Connection) -> bool:
    return bool(
        connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'gradings'").fetchone()
    )


def _check_query(connection: sqlite3.Connection, query: str) -> None:
    if not connection.execute("SELECT 1 FROM queries WHERE id = ?", (query,)).fetchone():
        raise UnknownIdError(f"No stored query has the id {query!r}.")
