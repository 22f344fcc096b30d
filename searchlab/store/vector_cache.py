"""Vectors that searches have made of their candidates, kept beside the index in a SQLite file.

No commit names it, and losing it costs only time. So nothing here fails: a damaged file is thrown
away, and what cannot be written stays in memory.

A cluster's index has its cache in a local folder with no catalogue. That cache is its user's alone,
and a deletion empties it, since it cannot tell whose vectors it has.
"""

import hashlib
import os
import sqlite3
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats
from searchlab.errors import SearchlabError
from searchlab.store.catalog import CATALOG, open_to_read
from searchlab.store.location import cluster_address
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.stored_documents import files_of

CACHE = "vector-cache.db"
MAX_BYTES = 256_000_000

_SEARCH_SECONDS, _ERASE_SECONDS = 0.5, 5.0  # how long each waits for another connection
# A row's number says how old it is. `document` is the one that it was first made for.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS vectors (
    key BLOB NOT NULL UNIQUE,
    fingerprint TEXT NOT NULL,
    document INTEGER NOT NULL,
    precision TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS vectors_by_document ON vectors (document);
"""
_KEYS_AT_ONCE = 500
# Any other error means that the file is not what was written.
_NOT_DAMAGE = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM),
)


class CachedVector(NamedTuple):
    vector: Floats
    precision: str
    document: int  # its number


# The vectors that no file would take. A key means the same in every index.
_memory = MemoryCache[bytes, CachedVector](64_000_000, lambda _, entry: entry.vector.nbytes + 300)
_creating = Lock()  # Closing the new file's descriptor would drop another thread's SQLite locks.


class VectorCache:
    """One model's part of an index's cache. Threads may share it."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder, self._fingerprint = folder, fingerprint

    def key(self, model_input: bytes) -> bytes:
        """It stands for the model and all that it reads, so a vector is never stale."""
        return hashlib.sha256(f"{self._fingerprint} ".encode() + model_input).digest()[:16]

    def find(self, keys: Sequence[bytes]) -> dict[bytes, CachedVector]:
        found = _memory.find(keys)
        rest = [key for key in keys if key not in found]
        with _forgiving(self._folder), _connect(self._folder) as cache:
            for start in range(0, len(rest), _KEYS_AT_ONCE):
                some = rest[start : start + _KEYS_AT_ONCE]
                for key, document, precision, checksum, vector in cache.execute(
                    "SELECT key, document, precision, checksum, vector FROM vectors"
                    f" WHERE key IN ({', '.join('?' * len(some))})",
                    some,
                ).fetchall():
                    if checksum != _checksum(key, document, precision, vector):
                        raise sqlite3.DatabaseError("A row fails its checksum.")
                    found[key] = CachedVector(np.frombuffer(vector, "<f4"), precision, document)
        return found

    def add(self, entries: dict[bytes, CachedVector]) -> None:
        if not entries:
            return
        with _forgiving(self._folder):
            _create(self._folder)
            with _connect(self._folder) as cache:
                cache.executescript(_SCHEMA)
                # Asked under the cache's lock, which a deletion takes after its commit. So either
                # this sees that a document has gone, or the deletion sees these rows.
                live = _live(self._folder, [entry.document for entry in entries.values()])
                rows = [self._row(*pair) for pair in entries.items() if pair[1].document in live]
                cache.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?, ?, ?)", rows)
                _evict(cache)
                cache.execute("COMMIT")
                return
        _memory.add(entries)

    def clear(self) -> None:
        """For when the index itself has this model's vectors."""
        with _forgiving(self._folder), _connect(self._folder) as cache:
            cache.execute("DELETE FROM vectors WHERE fingerprint = ?", (self._fingerprint,))

    def _row(self, key: bytes, entry: CachedVector) -> tuple[object, ...]:
        document, precision = entry.document, entry.precision
        vector = entry.vector.astype("<f4").tobytes()
        checksum = _checksum(key, document, precision, vector)
        return key, self._fingerprint, document, precision, checksum, vector


def count_cached(folder: Path) -> tuple[int, int]:
    """The cache's passages, and its bytes."""
    with _forgiving(folder), _connect(folder) as cache:
        [(passages,)] = cache.execute("SELECT count(*) FROM vectors")
        return passages, (folder / CACHE).stat().st_size if passages else 0
    return 0, 0


def forget_deleted(folder: Path, thoroughly: bool = False) -> None:
    """Call it after the commit. `thoroughly` also clears the gaps in SQLite's pages."""
    if cluster_address(folder):
        drop_cache(folder)
        return
    with _forgiving(folder), _connect(folder, _ERASE_SECONDS) as cache:
        cache.execute("BEGIN IMMEDIATE")
        if thoroughly and cache.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("A query might miss some of its rows.")
        documents = [number for (number,) in cache.execute("SELECT DISTINCT document FROM vectors")]
        gone = set(documents) - _live(folder, documents)
        cache.executemany("DELETE FROM vectors WHERE document = ?", zip(gone))
        cache.execute("COMMIT")
        if thoroughly:
            cache.execute("VACUUM")
        return
    drop_cache(folder)


def drop_cache(folder: Path) -> None:
    for name in (f"{CACHE}-journal", CACHE):
        with suppress(FileNotFoundError, IsADirectoryError):
            (folder / name).unlink()


@contextmanager
def _connect(folder: Path, seconds: float = _SEARCH_SECONDS) -> Iterator[sqlite3.Connection]:
    """Its journal survives a killed process. After a power cut, the checksums decide."""
    path = folder / CACHE
    if not stat.S_ISREG(path.lstat().st_mode):  # A link would lead the writes to another file.
        raise sqlite3.DatabaseError("It is no plain file.")
    uri = f"{path.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, seconds, isolation_level=None, uri=True)) as cache:
        cache.executescript(
            "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
        )
        yield cache


@contextmanager
def _forgiving(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SearchlabError):
        pass
    except (sqlite3.Error, TypeError, ValueError, MemoryError) as error:  # A bad row can raise any.
        is_new = str(error).startswith("no such table")  # Another search is just creating it.
        if not is_new and getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE:
            with suppress(OSError):
                drop_cache(folder)


def _create(folder: Path) -> None:
    """With the catalogue's owner and permissions, which SQLite passes on to the journal."""
    if cluster_address(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with _creating, suppress(FileExistsError):
            (folder / CACHE).touch(0o600, exist_ok=False)
        return
    if not os.access(folder / CATALOG, os.W_OK):
        raise PermissionError(folder)
    catalog = (folder / CATALOG).stat()
    with _creating, suppress(FileExistsError):
        descriptor = os.open(folder / CACHE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with suppress(PermissionError):  # In another group, it stays this user's alone.
                os.fchown(descriptor, -1 if os.geteuid() else catalog.st_uid, catalog.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(catalog.st_mode))
        finally:
            os.close(descriptor)


def _live(folder: Path, documents: list[int]) -> set[int]:
    """At the latest commit, which may be later than the search's."""
    if cluster_address(folder):
        return set(documents)
    with closing(open_to_read(folder)) as catalog:
        catalog.execute("BEGIN")
        return set(files_of(catalog, documents))


def _evict(cache: sqlite3.Connection) -> None:
    """The oldest tenth goes. Going by use instead would make every search a writer."""
    size = "SELECT (page_count - freelist_count) * page_size"
    size += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    oldest = "SELECT rowid FROM vectors ORDER BY rowid LIMIT (SELECT count(*) FROM vectors)/10 + 1"
    while cache.execute(size).fetchone()[0] > MAX_BYTES:
        if not cache.execute(f"DELETE FROM vectors WHERE rowid IN ({oldest})").rowcount:
            return


def _checksum(key: bytes, document: int, precision: str, vector: bytes) -> int:
    return zlib.crc32(key + f"{document} {precision}".encode() + vector)
