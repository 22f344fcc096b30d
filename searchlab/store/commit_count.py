"""Commits are counted in the catalogue and in a file beside it, so that lost ones are noticed.

The catalogue goes back in time when its log is deleted, or when an older copy is put in its place.
"""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from searchlab.store.catalog import COUNT_FILE
from searchlab.store.commit_state import read_setting, write_setting


def count_commit(connection: sqlite3.Connection) -> int:
    """Call it inside the transaction."""
    write_setting(connection, "commits", count := _counted(connection) + 1)
    return count


def note_count(folder: Path, count: int) -> None:
    """Call it after the commit. A lagging count is harmless, so it is not synced and may fail."""
    with suppress(OSError):
        descriptor = os.open(folder / COUNT_FILE, os.O_WRONLY | os.O_CREAT, 0o666)
        with os.fdopen(descriptor, "w") as file:  # In place, so that it is never empty.
            file.write(f"{count:20}\n")


def forget_count(folder: Path) -> None:
    note_count(folder, 0)


def noted_count(folder: Path) -> int:
    """Read it before the catalogue, or a commit in between would seem lost."""
    with suppress(OSError, ValueError):
        return int((folder / COUNT_FILE).read_text())
    return 0


def missing_commits(connection: sqlite3.Connection, noted: int) -> int:
    return max(noted - _counted(connection), 0)


def _counted(connection: sqlite3.Connection) -> int:
    return int(read_setting(connection, "commits") or 0)
