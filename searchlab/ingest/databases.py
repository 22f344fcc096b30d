"""SQLite databases, which nothing but SQLite may open.

Closing any descriptor of a file cancels all of the process's POSIX locks on it. A program that has
the database open would then lose its commits. SQLite delays its own closing until that is safe.
"""

import io
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

MAGIC = b"SQLite format 3\0"
_LEAST_PAGE = 512
_SIDE_FILES = ("-shm", "-wal", "-journal")


def is_database(path: Path) -> bool:
    try:
        facts = path.stat()
    except OSError:
        return False
    if not (_may_be_database(facts) and os.access(path, os.R_OK)):
        return False
    if is_side_file(path):  # SQLite would open it as another file, and close that.
        return False
    try:  # As `immutable`, it waits for no lock and leaves no log beside the file.
        with closing(open_database(path, "immutable=1")) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return True


def is_side_file(path: os.PathLike[str]) -> bool:
    """Whether it is a database's log, journal or shared memory, where SQLite holds locks too."""
    name = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)  # noqa: PTH114
    return name.endswith(_SIDE_FILES) and is_database(Path(name.rpartition("-")[0]))


def has_waiting_commits(path: Path) -> bool:
    """They lie in the log, and so change neither the database's bytes nor its times."""
    log = Path(f"{path.resolve()}-wal")
    return os.path.lexists(log) and log.stat().st_size > 0


def open_database(path: Path, option: str = "mode=ro") -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?{option}", uri=True)


def open_bytes(path: Path) -> BinaryIO:
    """Open any file of the user's. A database gives only the first bytes that all of them have."""
    facts = path.stat()
    if _may_be_database(facts) and is_database(path):
        return io.BytesIO(MAGIC)
    if is_side_file(path):
        return io.BytesIO(bytes(len(MAGIC)))
    if stat.S_ISREG(facts.st_mode) and not facts.st_size:
        return io.BytesIO()  # It may be a database in its first transaction.
    return path.open("rb")


def _may_be_database(facts: os.stat_result) -> bool:
    return stat.S_ISREG(facts.st_mode) and facts.st_size > 0 and not facts.st_size % _LEAST_PAGE
