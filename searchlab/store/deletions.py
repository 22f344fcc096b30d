"""Documents that the user deleted. Each stays out while its source gives the same content."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from searchlab.store.catalog import format_of


class Deletion(NamedTuple):
    file: int  # the one that last gave the document, or 0 if that file has been forgotten
    content_sha256: str
    file_sha256: str  # Other options, or a better reader, find other text in the same file.


def content_digest(title: str, text: str, metadata: str) -> str:
    """Metadata counts only where there is no text, so a changed counter revives nothing."""
    return hashlib.sha256(json.dumps([title, text or metadata]).encode()).hexdigest()


def record_deletions(connection: sqlite3.Connection, numbers: Sequence[int]) -> None:
    """Call it before the documents are removed."""
    rows = connection.execute(
        "SELECT id, file, sha256,"
        " CAST(title AS BLOB), CAST(text AS BLOB), CAST(metadata AS BLOB)"  # They may be damaged.
        " FROM documents JOIN files ON file = files.number"
        " WHERE documents.number IN (SELECT value FROM json_each(?))",
        (json.dumps(numbers),),
    )
    for key, file, file_sha256, *content in rows:
        digest = content_digest(*(part.decode(errors="replace") for part in content))
        save_deletion(connection, key, Deletion(file, digest, file_sha256))


def save_deletion(connection: sqlite3.Connection, key: str, deletion: Deletion) -> None:
    connection.execute("REPLACE INTO deletions VALUES (?, ?, ?, ?)", (key, *deletion))


def forget_deletion(connection: sqlite3.Connection, key: str) -> None:
    connection.execute("DELETE FROM deletions WHERE id = ?", (key,))


def list_deletions(connection: sqlite3.Connection) -> dict[str, Deletion]:
    return {key: Deletion(*rest) for key, *rest in connection.execute("SELECT * FROM deletions")}


def count_deletions(connection: sqlite3.Connection) -> int:
    if format_of(connection) == 1:
        return 0
    return int(connection.execute("SELECT count(*) FROM deletions").fetchone()[0])
