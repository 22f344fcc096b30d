"""Checksums of an index's files, taken as each is first committed, and of its documents."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from searchlab.checked_files import CheckedFile, Checksums, take_checksums
from searchlab.errors import DamageError
from searchlab.store.catalog import CATALOG
from searchlab.store.commit_state import live_files


def document_checksums(contents: Iterable[Iterable[str]]) -> Iterator[int]:
    """Each content is a document's id, title, text and metadata."""
    return map(checksum_of, map(str.encode, map("\0".join, contents)))


def checksum_of(content: bytes) -> int:
    return zlib.crc32(content) >> 1  # SQLite keeps 31 bits in four bytes, and 32 in six.


def verify_document(folder: Path, checksum: int, content: Sequence[str]) -> None:
    """SQLite notices a broken page, but not altered values in an intact one."""
    if checksum != next(document_checksums([content])):
        raise DamageError(folder / CATALOG, f"is damaged in the document {content[0]!r:.80}")


def record_checksums(folder: Path, connection: sqlite3.Connection) -> None:
    """Checksum the new files, and add block checksums to each intact file of format 1."""
    recorded = _recorded(connection)
    live = live_files(connection)
    connection.executemany("DELETE FROM checksums WHERE file = ?", zip(recorded.keys() - live))
    for file in live:
        old = recorded.get(file)
        if old is None or (old.blocks is None and (folder / file).exists()):
            taken = take_checksums(folder / file)
            if old is None or old.sha256 == taken.sha256:
                connection.execute("REPLACE INTO checksums VALUES (?, ?, ?, ?)", (file, *taken))


def checked_file(folder: Path, connection: sqlite3.Connection, file: str) -> CheckedFile:
    """For a writer. The files that it has just written have no checksums yet."""
    row = connection.execute("SELECT * FROM checksums WHERE file = ?", (file,)).fetchone()
    return CheckedFile(folder / file, row and Checksums(*row[1:]))


def committed_files(folder: Path, connection: sqlite3.Connection) -> dict[str, CheckedFile]:
    recorded = _recorded(connection)
    if live_files(connection) - recorded.keys():
        raise DamageError(folder / CATALOG)
    return {file: CheckedFile(folder / file, sums) for file, sums in recorded.items()}


def find_damage(folder: Path, connection: sqlite3.Connection) -> dict[str, str]:
    """What is wrong with each committed file that is not whole. It reads them all."""
    recorded = _recorded(connection)
    faults = {file: _fault(folder / file, recorded.get(file)) for file in live_files(connection)}
    return {file: fault for file, fault in sorted(faults.items()) if fault}


def _fault(path: Path, recorded: Checksums | None) -> str | None:
    try:
        found = take_checksums(path)
    except FileNotFoundError:
        return "missing"
    if recorded and found.size < recorded.size:
        return "truncated"
    return None if recorded in (found, found._replace(blocks=None)) else "altered"


def _recorded(connection: sqlite3.Connection) -> dict[str, Checksums]:
    return {file: Checksums(*sums) for file, *sums in connection.execute("SELECT * FROM checksums")}
