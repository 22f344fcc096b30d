"""What a commit records besides its documents: its settings, its files and its number."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from searchlab.analysis.analyzer import Analyzer
from searchlab.store.catalog import COUNT_FILE

# For the file of each approximate index, the size of each shard that it covers, by that one's file.
Approximations = dict[str, dict[str, int]]


def read_setting(connection: sqlite3.Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else None


def write_setting(connection: sqlite3.Connection, name: str, value: Any) -> None:
    connection.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def read_analyzer(connection: sqlite3.Connection) -> Analyzer:
    settings = read_setting(connection, "analysis")
    if not settings:
        return Analyzer()
    version = settings.get("version", 1)  # Format 1 recorded none.
    return Analyzer(settings["stemmer"], tuple(settings["stop_words"]), version)


def segment_files(connection: sqlite3.Connection) -> list[str]:
    """In the order in which the summary counts them."""
    return [file for (file,) in connection.execute("SELECT file FROM segments ORDER BY number")]


def approximations(connection: sqlite3.Connection) -> Approximations:
    """The approximate indexes that still cover a live shard."""
    shards = _shard_files(connection)
    stored = read_setting(connection, "approximations") or {}
    return {file: sizes for file, sizes in stored.items() if not shards.isdisjoint(sizes)}


def drop_approximations(
    connection: sqlite3.Connection, is_unwanted: Callable[[str, dict[str, int]], bool]
) -> None:
    kept = dict(entry for entry in approximations(connection).items() if not is_unwanted(*entry))
    write_setting(connection, "approximations", kept)


def live_files(connection: sqlite3.Connection) -> set[str]:
    vectors = {*_shard_files(connection), *approximations(connection)}
    return {read_setting(connection, "summary"), *segment_files(connection), *vectors}


def _shard_files(connection: sqlite3.Connection) -> set[str]:
    return {file for (file,) in connection.execute("SELECT file FROM shards")}


def count_commit(connection: sqlite3.Connection) -> int:
    """Commits are counted in the catalogue and in a file beside it, so that lost ones are noticed.

    The catalogue goes back in time if its log is deleted, or an older copy is put in its place.
    """
    write_setting(connection, "commits", count := int(read_setting(connection, "commits") or 0) + 1)
    return count


def note_count(folder: Path, count: int) -> None:
    """Call it after the commit. A lagging count is harmless, so it is not synced and may fail."""
    with suppress(OSError):
        descriptor = os.open(folder / COUNT_FILE, os.O_WRONLY | os.O_CREAT, 0o666)
        with os.fdopen(descriptor, "w") as file:  # In place, so that it is never empty.
            file.write(f"{count:20}\n")


def noted_count(folder: Path) -> int:
    """Read it before the catalogue, or a commit in between would seem lost."""
    with suppress(OSError, ValueError):
        return int((folder / COUNT_FILE).read_text())
    return 0


def missing_commits(connection: sqlite3.Connection, noted: int) -> int:
    return max(noted - int(read_setting(connection, "commits") or 0), 0)
