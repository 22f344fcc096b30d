"""SQLite databases, which nothing but SQLite may open.

Closing any descriptor of a file cancels all of the process's POSIX locks on it. A program that has
the database open would then lose its commits. SQLite delays its own closing until that is safe.
"""

import io
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

MAGIC = b"SQLite format 3\0"
_LEAST_PAGE = 512
_SIDE_FILES = ("-shm", "-wal", "-journal")


def is_database(path: Path) -> bool:
    try:
        size = path.stat().st_size
    except OSError:
        return False
    if not size or size % _LEAST_PAGE or not (path.is_file() and os.access(path, os.R_OK)):
        return False
    if is_side_file(path):  # SQLite would open it as another file, and close that.
        return False
    try:  # As `immutable`, it waits for no lock and leaves no log beside the file.
        with closing(open_database(path, "immutable=1")) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return True


def is_side_file(path: Path) -> bool:
    """Whether it is a database's log, journal or shared memory, where SQLite holds locks too."""
    name = os.path.realpath(path) if os.path.islink(path) else str(path)  # noqa: PTH114
    return name.endswith(_SIDE_FILES) and is_database(Path(name.rpartition("-")[0]))


def has_waiting_commits(path: Path) -> bool:
    """They lie in the log, and so change neither the database's bytes nor its times."""
    log = Path(f"{path.resolve()}-wal")
    return os.path.lexists(log) and log.stat().st_size > 0


def open_database(path: Path, option: str = "mode=ro") -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?{option}", uri=True)


def open_bytes(path: Path) -> BinaryIO:
    """Open any file of the user's. A database gives only the first bytes that all of them have."""
    if is_database(path):
        return io.BytesIO(MAGIC)
    if is_side_file(path):
        return io.BytesIO(bytes(len(MAGIC)))
    if path.is_file() and not path.stat().st_size:  # It may be a database in its first transaction.
        return io.BytesIO()
    return path.open("rb")
