"""The scores that models have given as judges, kept apart from people's grades.

A row is a hash of all that the judge read, and a number. So the file holds no text and no id, and
a score is never stale. What cannot be written stays in memory.
"""

import hashlib
import json
import logging
import sqlite3
import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from searchlab.store.cache_file import connect, create, forgiving, rows_with_keys
from searchlab.store.memory_cache import MemoryCache

log = logging.getLogger(__name__)

SCORE_CACHE = "judge-cache.db"
_SECONDS = 5.0  # how long it waits for another connection
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS model_labelled (
    key BLOB PRIMARY KEY,
    score REAL NOT NULL,
    checksum INTEGER NOT NULL
) WITHOUT ROWID;
"""

# The scores that no file would take. A key means the same in every index.
_memory = MemoryCache[bytes, float](1_000_000, lambda *_: 1)


class ScoreCache:
    """One judge's part of an index's cache."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._path, self._fingerprint = folder / SCORE_CACHE, fingerprint
        self._has_warned = False

    def key(self, query: str, title: str, text: str) -> bytes:
        read = json.dumps([self._fingerprint, query, title, text])
        return hashlib.sha256(read.encode()).digest()[:16]

    def find(self, keys: Sequence[bytes]) -> dict[bytes, float]:
        found, select = _memory.find(keys), "SELECT key, score, checksum FROM model_labelled"
        with forgiving(self._path), connect(self._path, _SECONDS) as cache:
            for key, score, checksum in rows_with_keys(cache, select, keys):
                if checksum != _checksum(key, score):
                    raise sqlite3.DatabaseError("A row fails its checksum.")
                found[key] = score
        return found

    def add(self, scores: Mapping[bytes, float]) -> None:
        if not scores:
            return
        rows = [(key, score, _checksum(key, score)) for key, score in scores.items()]
        with forgiving(self._path):
            create(self._path)
            with connect(self._path, _SECONDS) as cache:
                cache.executescript(_SCHEMA)
                cache.executemany("REPLACE INTO model_labelled VALUES (?, ?, ?)", rows)
                cache.execute("COMMIT")
                return
        _memory.add(scores)
        if not self._has_warned:
            self._has_warned = True
            log.warning("Cannot write %s, so a later run will judge these hits again.", self._path)


def _checksum(key: bytes, score: float) -> int:
    return zlib.crc32(key + struct.pack("<d", float(score) + 0.0))  # SQLite gives -0.0 back as 0.0.
