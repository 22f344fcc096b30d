"""Read a catalogue that nobody is writing to, with no lock.

An ordinary connection cannot be kept between calls. Its lock keeps SQLite's log in the folder, is
not inherited by a fork, and is lost if the program copies the folder, which can lose later commits.
This one holds nothing but a descriptor. In exchange, its reader must check that the file stays put.
"""

import os
import sqlite3
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from searchlab.files import FileStamp, file_stamp
from searchlab.store.catalog import CATALOG, Catalog, open_catalog, refuse_writes

_SECOND = 10**9
# Writes within one tick of a file system's clock get the same time. Old ones count whole seconds.
_TICK, _OLD_TICK = _SECOND // 50, 3 * _SECOND
# A busy connection keeps more pages, since fetching one takes about as long as unpacking a block.
# Mapping the file would spare that too, but then a writer that shortens it would crash the reader.
_BUSY_STATEMENTS, _CACHE_MB = 200, 64


class OvertakenError(Exception):
    """The catalogue changed while it was read, so what was read may be a mixture."""


class UnlockedCatalog(Catalog):
    file: str
    log: str
    stamp: FileStamp
    process: int  # A fork shares the descriptor, and its position.
    has_read = False  # in this job
    _statements = 0

    @cached_property
    def format(self) -> int:
        return super().format

    def execute(self, query: str, parameters: Any = (), /) -> sqlite3.Cursor:
        self.has_read = True
        self._statements += 1
        if self._statements == _BUSY_STATEMENTS:
            super().execute(f"PRAGMA cache_size = {-1024 * _CACHE_MB}")
        return super().execute(query, parameters)

    def is_latest(self) -> bool:
        """A commit goes into the log and then into the file, so they are checked in that order."""
        try:
            is_whole = not _has_content(self.log) and file_stamp(self.file) == self.stamp
        except OSError:
            return False
        return is_whole and os.getpid() == self.process

    def confirm_reads(self) -> None:
        if file_stamp(self.file) != self.stamp:
            raise OvertakenError


def open_unlocked(folder: Path) -> UnlockedCatalog | None:
    """None during a write, and so soon after one that the next might not change the file's time."""
    file = os.fspath(folder / CATALOG)
    *_, changed = stamp = file_stamp(file)
    if abs(time.time_ns() - changed) < (_TICK if changed % _SECOND else _OLD_TICK):
        return None
    # The log lies beside the file itself. A link to the folder stays, since the folder may move.
    real = os.path.realpath(file) if Path(file).is_symlink() else file
    if _has_content(f"{real}-wal") or _has_content(f"{real}-journal"):
        return None
    catalog = open_catalog(folder, mode="immutable=1", kind=UnlockedCatalog)
    assert isinstance(catalog, UnlockedCatalog)
    catalog.file, catalog.log = file, f"{real}-wal"
    catalog.stamp, catalog.process = stamp, os.getpid()
    refuse_writes(catalog)
    return catalog


def _has_content(file: str) -> bool:
    """It is seldom there, and `access` says so without the cost of an exception."""
    return os.access(file, os.F_OK) and Path(file).stat().st_size > 0
