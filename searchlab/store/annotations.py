"""Labels that a model gave to documents. They act as metadata, but lie apart from the source's."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from searchlab.store.catalog import read_setting, write_setting
from searchlab.store.transaction import locked

# The first `annotate` adds it. A changed document has a new number, and so has lost its labels.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS annotations (
    fingerprint INTEGER NOT NULL,
    document INTEGER NOT NULL,
    label TEXT,  -- NULL for a blank document
    PRIMARY KEY (fingerprint, document)
) WITHOUT ROWID
"""
_UNLABELLED = (
    "FROM documents WHERE NOT EXISTS"
    " (SELECT 1 FROM annotations WHERE fingerprint = ? AND document = number)"
)


class Annotator(NamedTuple):
    model: str
    fingerprint: int


def annotating(folder: Path) -> AbstractContextManager[None]:
    """One at a time, since each clears away the labels that it does not know."""
    return locked(folder / "annotate.lock", 0, "annotating")


def annotators(connection: sqlite3.Connection) -> dict[str, Annotator]:
    """By the field that each fills."""
    stored = read_setting(connection, "annotations") or {}
    return {field: Annotator(*own) for field, own in stored.items()}


def set_annotator(connection: sqlite3.Connection, field: str, annotator: Annotator | None) -> None:
    """The labels that no field shows any longer go too, and those of deleted documents."""
    prepare(connection)
    fields = {
        name: own for name, own in (annotators(connection) | {field: annotator}).items() if own
    }
    write_setting(connection, "annotations", fields)
    connection.execute(
        "DELETE FROM annotations WHERE fingerprint NOT IN (SELECT value FROM json_each(?))",
        (json.dumps([own.fingerprint for own in fields.values()]),),
    )
    forget_gone_documents(connection)


def forget_gone_documents(connection: sqlite3.Connection) -> None:
    prepare(connection)
    connection.execute(
        "DELETE FROM annotations WHERE document NOT IN (SELECT number FROM documents)"
    )


def prepare(connection: sqlite3.Connection) -> None:
    connection.execute(_SCHEMA)


def unlabelled(connection: sqlite3.Connection, annotator: Annotator) -> list[int]:
    rows = connection.execute(f"SELECT number {_UNLABELLED}", (annotator.fingerprint,))
    return [number for (number,) in rows]


def store_labels(
    connection: sqlite3.Connection, annotator: Annotator, labels: Iterable[tuple[int, str | None]]
) -> None:
    rows = ((annotator.fingerprint, *own) for own in labels)
    connection.executemany("REPLACE INTO annotations VALUES (?, ?, ?)", rows)


def all_labels(connection: sqlite3.Connection, annotator: Annotator) -> list[tuple[int, str]]:
    """Of the live documents, by their numbers."""
    return connection.execute(
        "SELECT number, label FROM annotations JOIN documents ON number = document"
        " WHERE fingerprint = ? AND label IS NOT NULL",
        (annotator.fingerprint,),
    ).fetchall()


def labels_of(
    connection: sqlite3.Connection, fields: dict[str, Annotator], document: int
) -> dict[str, str]:
    query = "SELECT label FROM annotations WHERE fingerprint = ? AND document = ?"
    return {
        field: label
        for field, annotator in fields.items()
        for (label,) in connection.execute(query, (annotator.fingerprint, document))
        if label is not None
    }
