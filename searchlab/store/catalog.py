"""The SQLite catalogue: its schema, its format version, and how it is opened."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from searchlab.analysis.analyzer import Analyzer
from searchlab.errors import SearchlabError, UnavailableError

CATALOG = "catalog.db"
FORMAT_VERSION = 1
BUSY_SECONDS = 60.0  # how long SQLite waits for another connection
DOCUMENT_COLUMNS = "number, file, id, title, text, metadata"
# The note on an error that a caller's own iterable raised, which is not the index's fault.
SOURCE_FAILED = "This happened while searchlab read a source; the index is as it was."
_APPLICATION_ID = int.from_bytes(b"SLAB", "big")

_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON

-- Paths and names are JSON, which holds any file name.
CREATE TABLE sources (
    number INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    options TEXT NOT NULL
);
CREATE TABLE files (
    number INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    name TEXT NOT NULL,
    format TEXT NOT NULL,
    stamp TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    is_current INTEGER NOT NULL,
    layout TEXT NOT NULL
);
CREATE INDEX files_by_source ON files (source);

-- A document is live while it is here. A changed one gets a new number, and none is used twice.
CREATE TABLE documents (
    number INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE,
    metadata TEXT NOT NULL,  -- before the text, so that a filter need not read past that
    title TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX documents_by_file ON documents (file);
CREATE TABLE checksums (file TEXT PRIMARY KEY, size INTEGER NOT NULL, sha256 TEXT NOT NULL);
CREATE TABLE segments (number INTEGER PRIMARY KEY, file TEXT NOT NULL);

CREATE TABLE vector_sets (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    model TEXT NOT NULL,
    settings TEXT NOT NULL,
    serving INTEGER NOT NULL  -- 0 while it is being built to replace another
);
CREATE TABLE shards (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    vector_set INTEGER NOT NULL,
    file TEXT NOT NULL,
    documents BLOB NOT NULL  -- each row's document as int64, negated if the row has no meaning
);
CREATE TABLE passages (
    shard INTEGER NOT NULL,
    row INTEGER NOT NULL,
    document INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    input_hash BLOB,
    PRIMARY KEY (shard, row)
) WITHOUT ROWID;
CREATE INDEX passages_by_input ON passages (input_hash);
"""


def create_catalog(path: Path) -> sqlite3.Connection:
    """An empty catalogue with no journal, for a first build that is renamed into place."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        + _SCHEMA
    )
    return connection


def open_catalog(folder: Path, seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    path = folder / CATALOG
    if not path.is_file():
        raise SearchlabError(f"There is no index at {folder}; `searchlab index` makes one.")
    # SQLite cannot open a WAL database in a read-only folder, unless told that it never changes.
    # That is true only if no commit waits in the log.
    log = folder / f"{CATALOG}-wal"
    frozen = not os.access(folder, os.W_OK) and not (log.exists() and log.stat().st_size)
    uri = path.absolute().as_uri() + ("?immutable=1" if frozen else "?mode=rw")
    connection = sqlite3.connect(
        uri, timeout=seconds, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise SearchlabError(f"{path} is not the catalogue of a searchlab index.")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise SearchlabError(
                f"The index at {folder} has format {version}, and this searchlab reads up to "
                f"format {FORMAT_VERSION}; upgrade searchlab."
            )
    except BaseException:
        connection.close()
        raise
    return connection


def read_setting(connection: sqlite3.Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else None


def write_setting(connection: sqlite3.Connection, name: str, value: Any) -> None:
    connection.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def read_analyzer(connection: sqlite3.Connection) -> Analyzer:
    settings = read_setting(connection, "analysis")
    return Analyzer(settings["stemmer"], tuple(settings["stop_words"])) if settings else Analyzer()


def segment_files(connection: sqlite3.Connection) -> list[str]:
    """In the order in which the summary counts them."""
    return [file for (file,) in connection.execute("SELECT file FROM segments ORDER BY number")]


def approximations(connection: sqlite3.Connection) -> dict[str, dict[str, int]]:
    """Each approximate index's shards, as sizes by file. It lives while any of them does."""
    shards = _shard_files(connection)
    stored = read_setting(connection, "approximations") or {}
    return {file: own for file, own in stored.items() if not shards.isdisjoint(own)}


def write_approximations(connection: sqlite3.Connection, found: dict[str, dict[str, int]]) -> None:
    write_setting(connection, "approximations", found)


def live_files(connection: sqlite3.Connection) -> set[str]:
    vectors = {*_shard_files(connection), *approximations(connection)}
    return {read_setting(connection, "summary"), *segment_files(connection), *vectors}


def _shard_files(connection: sqlite3.Connection) -> set[str]:
    return {file for (file,) in connection.execute("SELECT file FROM shards")}


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn a failure of the disk or of SQLite into a sentence that names the index."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        if SOURCE_FAILED in getattr(error, "__notes__", ()):
            raise
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror + (f" ({error.filename})" if error.filename else "")
        if isinstance(error, FileNotFoundError):
            cause += "; run `check --repair`"
        raise UnavailableError(f"Cannot use the index at {folder}: {cause}.") from error
