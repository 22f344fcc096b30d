"""Open the SQLite catalogue of an index. Its tables are in schema.py."""

import os
import sqlite3
from pathlib import Path

from searchlab.errors import DamageError, SearchlabError
from searchlab.ingest.databases import has_waiting_commits

CATALOG = "catalog.db"
COUNT_FILE = "commits.count"
FORMAT_VERSION = 2
BUSY_SECONDS = 60.0  # how long SQLite waits for another connection
DOCUMENT_COLUMNS = "number, file, id, title, text, metadata"
APPLICATION_ID = int.from_bytes(b"SLAB", "big")
DISK_FULL_CODES = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)

_LEAST_SQLITE = (3, 35)


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    return bool(connection.execute(query, (name,)).fetchone())


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise SearchlabError(
            f"searchlab needs SQLite 3.35 or later, and this Python has {found}; "
            "use a Python that is built with a newer one."
        )


def has_catalog(folder: Path) -> bool:
    """An empty file does not count."""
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
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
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
            if error.sqlite_errorcode & 0xFF not in DISK_FULL_CODES or is_last_safe_way:
                break
    raise failure


def has_committed(folder: Path) -> bool:
    """Whether the folder has been an index, whatever has become of its catalogue."""
    has_summary = any(folder.glob("[0-9a-f]" * 32 + ".summary"))
    # A first build that was killed leaves a summary too, but also its draft.
    return (folder / COUNT_FILE).exists() or (has_summary and not any(folder.glob("*.draft")))


def is_sound(connection: sqlite3.Connection, table: str = "") -> bool:
    """Whether SQLite finds its own structures whole, in one table or in all."""
    try:
        scope = '"{}"'.format(table.replace('"', '""')) if table else 1
        return connection.execute(f"PRAGMA integrity_check({scope})").fetchall() == [("ok",)]
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False
