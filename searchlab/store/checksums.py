"""Checksums of an index's files, taken as each is first committed, and of its documents."""

import zlib
from collections.abc import Iterable

from searchlab.checked_files import CheckedFile, Checksums, take_checksums
from searchlab.errors import DamageError
from searchlab.store.catalog import CATALOG, Catalog


def document_checksum(content: Iterable[bytes]) -> int:
    """Of its id, title, text and metadata. By it a grade tells that the document changed."""
    return checksum_of(b"\0".join(content))


def checksum_of(content: bytes) -> int:
    return zlib.crc32(content) >> 1  # SQLite keeps 31 bits in four bytes, and 32 in six.


def record_checksums(catalog: Catalog) -> None:
    """Checksum the new files, and add block checksums to each intact file of format 1."""
    recorded = recorded_checksums(catalog)
    live = catalog.live_files()
    catalog.executemany("DELETE FROM checksums WHERE file = ?", zip(recorded.keys() - live))
    for file in live:
        old = recorded.get(file)
        if old is None or (old.blocks is None and (catalog.folder / file).exists()):
            taken = take_checksums(catalog.folder / file)
            if old is None or old.sha256 == taken.sha256:
                catalog.execute("REPLACE INTO checksums VALUES (?, ?, ?, ?)", (file, *taken))


def checked_file(catalog: Catalog, file: str) -> CheckedFile:
    """For a writer. The files that it has just written have no checksums yet."""
    row = catalog.execute("SELECT * FROM checksums WHERE file = ?", (file,)).fetchone()
    return CheckedFile(catalog.folder / file, row and Checksums(*row[1:]))


def check_none_is_lost(catalog: Catalog, checksummed: Iterable[str]) -> None:
    """A segment or summary that has a checksum and is not named has lost its row."""
    named = {*catalog.segment_files(), *catalog.summary_files()}
    if any(file.endswith((".segment", ".summary")) for file in set(checksummed) - named):
        raise DamageError(catalog.folder / CATALOG)


def committed_files(catalog: Catalog) -> dict[str, CheckedFile]:
    recorded = recorded_checksums(catalog)
    if catalog.live_files() - recorded.keys():
        raise DamageError(catalog.folder / CATALOG)
    return {file: CheckedFile(catalog.folder / file, sums) for file, sums in recorded.items()}


def recorded_checksums(catalog: Catalog) -> dict[str, Checksums]:
    return {file: Checksums(*sums) for file, *sums in catalog.execute("SELECT * FROM checksums")}
