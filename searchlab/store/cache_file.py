"""A cache's SQLite file, beside the index. No commit names it, and a damaged one is thrown away.

A cluster's index has its caches in a local folder with no catalogue. They are its user's alone.
"""

import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from searchlab.errors import SearchlabError
from searchlab.store.catalog import CATALOG
from searchlab.store.location import cluster_address

_SEARCH_SECONDS = 0.5  # how long a search waits for another connection
_KEYS_AT_ONCE = 500
# Any other error means that the file is not what was written.
_NOT_DAMAGE = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM),
)

_creating = Lock()  # Closing the new file's descriptor would drop another thread's SQLite locks.


@contextmanager
def connect(path: Path, seconds: float = _SEARCH_SECONDS) -> Iterator[sqlite3.Connection]:
    """Its journal survives a killed process. After a power cut, the rows' checksums decide."""
    if not stat.S_ISREG(path.lstat().st_mode):  # A link would lead the writes to another file.
        raise sqlite3.DatabaseError("It is no plain file.")
    uri = f"{path.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, seconds, isolation_level=None, uri=True)) as cache:
        cache.executescript(
            "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
        )
        yield cache


def rows_with_keys(cache: sqlite3.Connection, select: str, keys: Sequence[bytes]) -> Iterator[Any]:
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = keys[start : start + _KEYS_AT_ONCE]
        query = f"{select} WHERE key IN ({', '.join('?' * len(some))})"
        yield from cache.execute(query, some).fetchall()


@contextmanager
def forgiving(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SearchlabError):
        pass
    except (sqlite3.Error, TypeError, ValueError, MemoryError) as error:  # A bad row can raise any.
        is_new = str(error).startswith("no such table")  # Another search is just creating it.
        if not is_new and getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE:
            with suppress(OSError):
                drop(path)


def create(path: Path) -> None:
    """With the catalogue's owner and permissions, which SQLite passes on to the journal."""
    if cluster_address(folder := path.parent):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with _creating, suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        return
    if not os.access(folder / CATALOG, os.W_OK):
        raise PermissionError(folder)
    catalog = (folder / CATALOG).stat()
    with _creating, suppress(FileExistsError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with suppress(PermissionError):  # In another group, it stays this user's alone.
                os.fchown(descriptor, -1 if os.geteuid() else catalog.st_uid, catalog.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(catalog.st_mode))
        finally:
            os.close(descriptor)


def drop(path: Path) -> None:
    for file in (path.with_name(f"{path.name}-journal"), path):
        with suppress(FileNotFoundError, IsADirectoryError):
            file.unlink()
