"""Vectors that searches have made of their candidates, kept beside the index in a SQLite file.

No commit names it, and losing it costs only time. So nothing here fails: a damaged file is thrown
away, and what cannot be written stays in memory.

A deletion empties the cache of a cluster's index, since that cannot tell whose vectors it has.
"""

import hashlib
import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats
from searchlab.store.cache_file import connect, create, drop, forgiving, rows_with_keys
from searchlab.store.catalog import open_to_read
from searchlab.store.location import cluster_address
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.stored_documents import files_of

CACHE = "vector-cache.db"
MAX_BYTES = 256_000_000

_ERASE_SECONDS = 5.0  # how long it waits for another connection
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


class CachedVector(NamedTuple):
    vector: Floats
    precision: str
    document: int  # its number


# The vectors that no file would take. A key means the same in every index.
_memory = MemoryCache[bytes, CachedVector](64_000_000, lambda _, entry: entry.vector.nbytes + 300)


class VectorCache:
    """One model's part of an index's cache. Threads may share it."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder, self._path, self._fingerprint = folder, folder / CACHE, fingerprint

    def key(self, model_input: bytes) -> bytes:
        """It stands for the model and all that it reads, so a vector is never stale."""
        return hashlib.sha256(f"{self._fingerprint} ".encode() + model_input).digest()[:16]

    def find(self, keys: Sequence[bytes]) -> dict[bytes, CachedVector]:
        found = _memory.find(keys)
        rest = [key for key in keys if key not in found]
        select = "SELECT key, document, precision, checksum, vector FROM vectors"
        with forgiving(self._path), connect(self._path) as cache:
            for key, document, precision, checksum, vector in rows_with_keys(cache, select, rest):
                if checksum != _checksum(key, document, precision, vector):
                    raise sqlite3.DatabaseError("A row fails its checksum.")
                found[key] = CachedVector(np.frombuffer(vector, "<f4"), precision, document)
        return found

    def add(self, entries: dict[bytes, CachedVector]) -> None:
        if not entries:
            return
        with forgiving(self._path):
            create(self._path)
            with connect(self._path) as cache:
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
        with forgiving(self._path), connect(self._path) as cache:
            cache.execute("DELETE FROM vectors WHERE fingerprint = ?", (self._fingerprint,))

    def _row(self, key: bytes, entry: CachedVector) -> tuple[object, ...]:
        document, precision = entry.document, entry.precision
        vector = entry.vector.astype("<f4").tobytes()
        checksum = _checksum(key, document, precision, vector)
        return key, self._fingerprint, document, precision, checksum, vector


def count_cached(folder: Path) -> tuple[int, int]:
    """The cache's passages, and its bytes."""
    with forgiving(folder / CACHE), connect(folder / CACHE) as cache:
        [(passages,)] = cache.execute("SELECT count(*) FROM vectors")
        return passages, (folder / CACHE).stat().st_size if passages else 0
    return 0, 0


def forget_deleted(folder: Path, thoroughly: bool = False) -> None:
    """Call it after the commit. `thoroughly` also clears the gaps in SQLite's pages."""
    if cluster_address(folder):
        drop_cache(folder)
        return
    with forgiving(folder / CACHE), connect(folder / CACHE, _ERASE_SECONDS) as cache:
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
    drop(folder / CACHE)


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
