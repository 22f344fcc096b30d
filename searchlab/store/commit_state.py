"""What a commit records besides its documents: its settings, and the files that belong to it."""

import json
import sqlite3
from typing import Any

from searchlab.analysis.analyzer import Analyzer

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


def write_approximations(connection: sqlite3.Connection, found: Approximations) -> None:
    write_setting(connection, "approximations", found)


def live_files(connection: sqlite3.Connection) -> set[str]:
    vectors = {*_shard_files(connection), *approximations(connection)}
    return {read_setting(connection, "summary"), *segment_files(connection), *vectors}


def _shard_files(connection: sqlite3.Connection) -> set[str]:
    return {file for (file,) in connection.execute("SELECT file FROM shards")}
