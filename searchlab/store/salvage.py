"""Copy what can still be read of a damaged catalogue into a new one."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources import STREAM
from searchlab.store.annotations import LabelWriter
from searchlab.store.catalog import is_sound
from searchlab.store.checksums import document_checksums
from searchlab.store.commit_state import read_setting, write_setting
from searchlab.store.failures import BadRowError
from searchlab.store.schema import as_database
from searchlab.store.source_tables import SALVAGED, SourceFile, SourceWriter, StoredSource
from searchlab.store.vector_sets import shard_documents

Row = tuple[Any, ...]

# Rows of these refer to each other, so they are kept all or not at all.
_VECTOR_TABLES = {"vector_sets", "shards", "passages", "checksums"}
_JSON_COLUMNS = {"settings": (1,), "sources": (1, 2, 3), "files": (2, 8)}
_TYPES = {"INTEGER": int, "TEXT": str, "BLOB": bytes}
_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)  # A bad length asks for much.
_LAST_ROWID = (1 << 63) - 1


def salvage(damaged: Path, new: sqlite3.Connection) -> set[str] | None:
    """Returns the tables that have lost rows, or None if not even their names can be read.

    The new catalogue has no segments.
    """
    try:
        with closing(sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True)) as old:
            old.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            old.execute("PRAGMA writable_schema = ON")  # Or a file that is cut short is refused.
            tables = _table_names(old) & _table_names(new)
            broken = {table for table in tables if not is_sound(old, table)}
            unwanted = {"segments", *(_VECTOR_TABLES if broken & _VECTOR_TABLES else ())}
            broken |= {table for table in tables - unwanted if not _copy(old, new, table)}
    except _ERRORS:
        return None
    if not tables:
        return None
    if broken & _VECTOR_TABLES:
        for table in _VECTOR_TABLES:
            new.execute(f"DELETE FROM {table}")
    _mend_references(new)
    return broken


def _table_names(connection: sqlite3.Connection) -> set[str]:
    return set(as_database(connection).table_names()) - {"sqlite_sequence"}


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> bool:
    """Returns whether every row that could be read was fit to keep."""
    columns = old.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall()
    names, marks = ", ".join(f'"{name}"' for name, _ in columns), ", ".join("?" * len(columns))
    is_whole = True
    for row in _readable_rows(old, table):
        try:
            _check(table, row, [kind for _, kind in columns])
            new.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", row)
        except (ValueError, TypeError, BadRowError, sqlite3.IntegrityError):
            is_whole = False
    return is_whole


def _check(table: str, row: Row, kinds: list[str]) -> None:
    """Bytes that are not UTF-8 are refused when the row is inserted."""
    for value, kind in zip(row, kinds, strict=True):
        if value is not None and not isinstance(value, _TYPES.get(kind, object)):
            raise TypeError(kind)
    for column in _JSON_COLUMNS.get(table, ()):
        json.loads(row[column])
    if table == "shards":
        shard_documents(row[-1])
    if table == "documents":
        _, _, checksum, key, metadata, title, text = row
        if checksum != next(document_checksums([(key, title, text, metadata)])):
            raise ValueError(key)


def _readable_rows(old: sqlite3.Connection, table: str) -> Iterator[Row]:
    """A scan stops at a broken page. It then goes on from the far side, in both directions."""

    def scan(condition: str, rowid: int) -> Iterator[Row]:
        with suppress(*_ERRORS):
            yield from old.execute(f"SELECT rowid, * FROM {table} WHERE rowid {condition}", [rowid])

    try:
        old.execute(f"SELECT rowid FROM {table} LIMIT 0")
    except sqlite3.OperationalError:  # It has no row ids.
        with suppress(*_ERRORS):
            yield from old.execute(f"SELECT * FROM {table}")
        return
    seen: set[int] = set()
    for rowid, *row in _around_gaps(scan):
        if rowid not in seen:
            seen.add(rowid)
            yield tuple(row)


def _around_gaps(scan: Callable[[str, int], Iterator[Row]]) -> Iterator[Row]:
    """Python reads one row ahead, so the row on each edge of a gap is asked for by itself."""
    last, step = 0, 1
    while (start := last + step) <= _LAST_ROWID:
        reached = 0
        for row in scan(">= ?1 ORDER BY rowid", start):
            reached = row[0]
            yield row
        if reached < start:
            yield from scan("= ?1", start)
            step *= 2
        else:
            yield from _back_to(last, start, scan)
            last, step = reached, 1
    yield from _back_to(0, _LAST_ROWID, scan)  # A damaged id may have led past whole rows.


def _back_to(last: int, start: int, scan: Callable[[str, int], Iterator[Row]]) -> Iterator[Row]:
    for row in scan("< ?1 ORDER BY rowid DESC", start):
        if row[0] <= last:
            return
        start = row[0]
        yield row
    yield from scan("= ?1", max(start - 1, 0))


def _mend_references(new: sqlite3.Connection) -> None:
    new.execute("DELETE FROM files WHERE source NOT IN (SELECT number FROM sources)")
    new.execute("UPDATE files SET is_current = 0")
    orphans = "file NOT IN (SELECT number FROM files)"
    if new.execute(f"SELECT 1 FROM documents WHERE {orphans}").fetchone():
        new.execute(f"UPDATE documents SET file = 0 WHERE {orphans}")
        sources = SourceWriter(new)
        streams = [source for source in sources.all() if source.path == STREAM]
        stream = (
            streams[0] if streams else sources.save(StoredSource(0, STREAM, "", ReaderOptions()))
        )
        home = sources.save_file(SourceFile(0, stream.number, SALVAGED, SALVAGED))
        new.execute("UPDATE documents SET file = ? WHERE file = 0", (home.number,))
    # Vectors and labels name documents by number, so no number may be given out again.
    used = [(read_setting(new, "next_number") or 1) - 1]
    for column, table in ("number", "documents"), ("document", "passages"):
        used += new.execute(f"SELECT coalesce(max({column}), 0) FROM {table}").fetchone()
    write_setting(new, "next_number", max(used) + 1)
    write_setting(new, "summary", None)
    LabelWriter(as_database(new)).purge()
