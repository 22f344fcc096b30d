"""The SQLite catalogue: its schema, its format version, and how it is opened."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from searchlab.analysis.analyzer import Analyzer
from searchlab.errors import DamageError, SearchlabError, UnavailableError
from searchlab.ingest.databases import has_waiting_commits

CATALOG = "catalog.db"
COUNT_FILE = "commits.count"
FORMAT_VERSION = 2
BUSY_SECONDS = 60.0  # how long SQLite waits for another connection
DOCUMENT_COLUMNS = "number, file, id, title, text, metadata"
# The note on an error that a caller's own iterable raised, which is not the index's fault.
SOURCE_FAILED = "This happened while searchlab read a source; the index is as it was."
_APPLICATION_ID = int.from_bytes(b"SLAB", "big")

_LEAST_SQLITE = (3, 35)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BAD_VALUE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, sqlite3.DatabaseError)
_NO_ROOM = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)
_LEAST_ROOM = 1 << 15  # bytes, which SQLite needs for its shared memory

# Format 1. A new catalogue starts as that too, and then takes each migration.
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
    vector_set INTEGER NOT NULL,  -- negated for the vectors of documents that are not finished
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
_MIGRATIONS = {
    2: (
        "ALTER TABLE checksums ADD COLUMN blocks BLOB",
        """CREATE TABLE deletions (
            id TEXT PRIMARY KEY,
            file INTEGER NOT NULL,
            content_sha256 TEXT NOT NULL,
            file_sha256 TEXT NOT NULL
        )""",
        "UPDATE files SET is_current = 0",  # Format 1's readers misread some files.
    ),
}


class BadRowError(sqlite3.DatabaseError):
    """Damage that SQLite cannot see: other bytes in a row whose page is whole."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def create_catalog(path: Path) -> sqlite3.Connection:
    """An empty catalogue with no journal, for a first build that is renamed into place."""
    check_sqlite()
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = 1;" + _SCHEMA
    )
    migrate(connection)
    return connection


def migrate(connection: sqlite3.Connection) -> None:
    """Bring the catalogue to the newest format. Readers take any format as it is."""
    for version in range(format_of(connection) + 1, FORMAT_VERSION + 1):
        for statement in _MIGRATIONS[version]:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version}")


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise SearchlabError(
            f"searchlab needs SQLite 3.35 or later, and this Python has {found}; "
            "use a Python that is built with a newer one."
        )


def has_catalog(folder: Path) -> bool:
    """An emptied one counts for none."""
    return (folder / CATALOG).is_file() and (folder / CATALOG).stat().st_size > 0


def open_catalog(
    folder: Path, seconds: float = BUSY_SECONDS, mode: str = "mode=rw"
) -> sqlite3.Connection:
    check_sqlite()
    path = folder / CATALOG
    if not has_catalog(folder):
        if path.exists() or has_committed(folder):
            raise DamageError(path, "is empty" if path.exists() else "is missing")
        raise SearchlabError(f"There is no index at {folder}; `searchlab index` makes one.")
    # SQLite cannot open a WAL database in a read-only folder, unless told that it never changes.
    # That is true only if no commit waits in the log.
    if not os.access(folder, os.W_OK) and not has_waiting_commits(path):
        mode = "immutable=1"
    uri = f"{path.absolute().as_uri()}?{mode}"
    connection = sqlite3.connect(
        uri, timeout=seconds, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            if has_committed(folder):
                raise DamageError(path)
            raise SearchlabError(f"{path} is not the catalogue of a searchlab index.")
        if (version := format_of(connection)) > FORMAT_VERSION:
            raise SearchlabError(
                f"The index at {folder} has format {version}, and this searchlab reads up to "
                f"format {FORMAT_VERSION}; upgrade searchlab."
            )
    except BaseException:
        connection.close()
        raise
    return connection


def open_to_read(folder: Path) -> sqlite3.Connection:
    """It works on a full disk too, where SQLite cannot make its file of shared memory."""
    for mode in "mode=rw", "mode=ro&readonly_shm=1", "immutable=1":
        try:
            connection = open_catalog(folder, mode=mode)
            connection.execute("PRAGMA temp_store = MEMORY")
            return connection
        except sqlite3.OperationalError as error:
            failure = error
            # The last way takes no lock and reads no log.
            is_last_safe_way = "shm" in mode and has_waiting_commits(folder / CATALOG)
            if error.sqlite_errorcode & 0xFF not in _NO_ROOM or is_last_safe_way:
                break
    raise failure


def has_committed(folder: Path) -> bool:
    """Whether the folder has been an index, whatever has become of its catalogue."""
    has_summary = any(folder.glob("[0-9a-f]" * 32 + ".summary"))  # So has a killed first build.
    return (folder / COUNT_FILE).exists() or (has_summary and not any(folder.glob("*.draft")))


def is_sound(connection: sqlite3.Connection, table: str = "") -> bool:
    """Whether SQLite finds its own structures whole, in one table or in all."""
    try:
        scope = '"{}"'.format(table.replace('"', '""')) if table else 1
        return connection.execute(f"PRAGMA integrity_check({scope})").fetchall() == [("ok",)]
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False


def read_setting(connection: sqlite3.Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else None


def write_setting(connection: sqlite3.Connection, name: str, value: Any) -> None:
    connection.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def read_analyzer(connection: sqlite3.Connection) -> Analyzer:
    settings = read_setting(connection, "analysis")
    if not settings:
        return Analyzer()
    version = settings.get("version", 1)  # Format 1 recorded none.
    return Analyzer(settings["stemmer"], tuple(settings["stop_words"]), version)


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
    except SearchlabError:
        raise
    except Exception as error:
        if SOURCE_FAILED in getattr(error, "__notes__", ()):
            raise
        if isinstance(error, FileNotFoundError) and Path(error.filename or "").parent == folder:
            raise DamageError(Path(error.filename), "is missing") from error
        if _comes_from_damage(folder, error):
            raise DamageError(folder / CATALOG) from error
        if not isinstance(error, OSError | sqlite3.DatabaseError):
            raise
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror + (f" ({error.filename})" if error.filename else "")
        elif _is_out_of_room(folder, error):
            cause = "its disk is full"
        raise UnavailableError(f"Cannot use the index at {folder}: {cause}.") from error


def _is_out_of_room(folder: Path, error: Exception) -> bool:
    """SQLite calls that an I/O error when it is the shared memory that cannot grow."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in _NO_ROOM and folder.exists() and shutil.disk_usage(folder).free < _LEAST_ROOM


def _comes_from_damage(folder: Path, error: Exception) -> bool:
    """A row of other bytes can fail in any way, so the catalogue is asked how it is."""
    code = getattr(error, "sqlite_errorcode", None)
    if not isinstance(error, _BAD_VALUE_ERRORS) or code not in (None, sqlite3.SQLITE_ERROR):
        return code is not None and code & 0xFF in _DAMAGED
    if str(error).startswith(("Could not decode to UTF-8", "malformed JSON")):
        return isinstance(error, sqlite3.OperationalError)
    try:
        with closing(open_to_read(folder)) as connection:
            return not is_sound(connection)
    except (SearchlabError, sqlite3.DatabaseError):
        return False
