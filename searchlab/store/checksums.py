"""Checksums of an index's files, taken as each is first committed, and of its documents."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from searchlab.store.catalog import live_files


def document_checksums(contents: Iterable[Iterable[str]]) -> Iterator[int]:
    """Of each one's id, title, text and metadata."""
    return map(checksum_of, map(str.encode, map("\0".join, contents)))


def checksum_of(content: bytes) -> int:
    return zlib.crc32(content) >> 1  # SQLite keeps 31 bits in four bytes, and 32 in six.


def record_checksums(folder: Path, connection: sqlite3.Connection) -> None:
    recorded = {file for (file,) in connection.execute("SELECT file FROM checksums")}
    live = live_files(connection)
    connection.executemany("DELETE FROM checksums WHERE file = ?", zip(recorded - live))
    connection.executemany(
        "INSERT INTO checksums VALUES (?, ?, ?)",
        [
            (file, (folder / file).stat().st_size, _digest(folder / file))
            for file in live - recorded
        ],
    )


def find_damage(folder: Path, connection: sqlite3.Connection, file: str) -> str | None:
    """What is wrong with a committed file, if anything."""
    query = "SELECT size, sha256 FROM checksums WHERE file = ?"
    size, digest = connection.execute(query, (file,)).fetchone() or (0, None)
    try:
        facts = (folder / file).stat()
        if facts.st_size < size:
            return "truncated"
        if digest and _recent_digest(folder / file, facts.st_size, facts.st_ctime_ns) != digest:
            return "altered"
    except FileNotFoundError:
        return "missing"
    return None


def forget_digests() -> None:
    """A disk that rots changes no file's times."""
    _recent_digest.cache_clear()


@lru_cache(maxsize=1024)
def _recent_digest(path: Path, size: int, changed: int) -> str:
    return _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
