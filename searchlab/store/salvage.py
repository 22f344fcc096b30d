"""Copy what can still be read of a damaged catalogue into a new one."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources import STREAM
from searchlab.store.annotations import LabelTable
from searchlab.store.block_writer import BlockWriter
from searchlab.store.catalog import CATALOG, BadRowError, Catalog, explained, has_catalog
from searchlab.store.checksums import checksum_of
from searchlab.store.source_tables import SALVAGED, SourceFile, SourceTables, StoredSource
from searchlab.store.stored_documents import find_numbers, numbers_in_file, salvaged_documents
from searchlab.store.transaction import sole_writer, transaction
from searchlab.store.vector_sets import shard_documents
from searchlab.store.writer import writer_on

Row = tuple[Any, ...]

# Rows of these refer to each other, so they are kept all or not at all.
_VECTOR_TABLES = {"vector_sets", "shards", "passages", "checksums"}
_DOCUMENT_TABLES = {"documents", "blocks", "counts"}
_BEING_SALVAGED = "damaged.db"
_VECTORS = "The vectors were lost; `searchlab embed` makes them again."
_SOURCES = "Some sources may be forgotten; name them all to `searchlab index`."
_GRADES = "Some judging queries or grades may be lost."
_LOSSES = {
    "documents": "Some documents may be lost; `searchlab index` reads those of files again.",
    "outlines": "Some documents have lost their sections; `searchlab index` reads them again.",
    "sources": _SOURCES,
    "files": _SOURCES,
    "settings": "The language, stop words, default ranker and labels may need setting again.",
    "deletions": "Documents that were deleted may come back; delete them again.",
    "annotations": "Some labels may be lost; `searchlab annotate` makes them again.",
    **dict.fromkeys(("queries", "gradings"), _GRADES),
    **dict.fromkeys(_VECTOR_TABLES, _VECTORS),
}
_JSON_COLUMNS = {"settings": (1,), "sources": (1, 2, 3), "files": (2, 8)}
_TYPES = {"INTEGER": int, "TEXT": str, "BLOB": bytes}
_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)  # A bad length asks for much.
_LAST_ROWID = (1 << 63) - 1


def rebuild_catalog(folder: Path) -> list[str]:
    """Returns what was lost. A run that is killed goes on from the file that it set aside."""
    damaged = folder / _BEING_SALVAGED
    with explained(folder), sole_writer(folder):
        if has_catalog(folder):
            _move(folder / CATALOG, damaged)
    with transaction(folder, create=True) as catalog:
        broken = _salvage(damaged, catalog)
        with writer_on(catalog) as writer:
            writer.segments.rebuild(())
    losses = [
        "Nothing of the catalogue could be read, so the index is now empty, and its grades are "
        "lost. Name its sources to `searchlab index`."
    ]
    if broken is not None:
        losses = list(dict.fromkeys(loss for table, loss in _LOSSES.items() if table in broken))
    if damaged.exists():
        _move(damaged, kept := folder / f"damaged-{datetime.now():%Y%m%d-%H%M%S}.db")
        losses.append(f"The damaged catalogue is kept as {kept} until `delete` or `compact`.")
    return losses


def _move(database: Path, to: Path) -> None:
    Path(f"{database}-shm").unlink(missing_ok=True)
    if (log := Path(f"{database}-wal")).exists():
        log.replace(f"{to}-wal")
    database.replace(to)


def _salvage(damaged: Path, new: Catalog) -> set[str] | None:
    """Returns the tables that have lost rows, or None if not even their names can be read.

    The new catalogue has no segments.
    """
    try:
        with closing(
            sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True, factory=Catalog)
        ) as old:
            old.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            old.execute("PRAGMA writable_schema = ON")  # Or a file that is cut short is refused.
            tables = set(filter(old.has_table, new.database.table_names())) - {"sqlite_sequence"}
            others = tables - _DOCUMENT_TABLES
            broken = {table for table in others if not old.is_sound(table)}
            unwanted = {"segments", *(_VECTOR_TABLES if broken & _VECTOR_TABLES else ())}
            broken |= {table for table in others - unwanted if not _copy(old, new, table)}
            if tables and not _copy_documents(old, new):
                broken.add("documents")
    except _ERRORS:
        return None
    if not tables:
        return None
    if broken & _VECTOR_TABLES:
        for table in _VECTOR_TABLES:
            new.execute(f"DELETE FROM {table}")
    _mend_references(new)
    return broken


def _copy(old: Catalog, new: Catalog, table: str) -> bool:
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


def _copy_documents(old: Catalog, new: Catalog) -> bool:
    """Returns whether none was lost. The lists of ids and counts are made again, and not read."""
    table = "blocks" if old.has_table("blocks") else "documents"
    writer, is_whole = BlockWriter(new), old.is_sound(table)
    for row in _readable_rows(old, table):
        documents = salvaged_documents(row)
        if documents and not find_numbers(new, [document.id for document in documents]):
            writer.copy(documents)
        else:
            is_whole = False
    writer.join_small_blocks()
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
    if table == "outlines" and row[1] != checksum_of(row[2].encode()):
        raise ValueError(row[0])


def _readable_rows(old: Catalog, table: str) -> Iterator[Row]:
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
            yield from scan(">= ?1 ORDER BY rowid LIMIT 1", start)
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
    yield from scan("< ?1 ORDER BY rowid DESC LIMIT 1", start)


def _mend_references(new: Catalog) -> None:
    new.execute("DELETE FROM files WHERE source NOT IN (SELECT number FROM sources)")
    new.execute("DELETE FROM memories WHERE source NOT IN (SELECT number FROM sources)")
    new.execute("UPDATE files SET is_current = 0")
    new.execute("DELETE FROM outlines WHERE document NOT IN (SELECT number FROM documents)")
    if lost := new.column("SELECT file FROM counts WHERE file NOT IN (SELECT number FROM files)"):
        orphans = [number for file in lost for number in numbers_in_file(new, file)]
        sources = SourceTables(new)
        streams = (source for source in sources.all() if source.path == STREAM)
        stream = next(streams, None) or sources.save(StoredSource(0, STREAM, "", ReaderOptions()))
        home = sources.save_file(SourceFile(0, stream.number, SALVAGED, SALVAGED))
        BlockWriter(new).move(orphans, home.number)
    # Vectors and labels name documents by number, so no number may be given out again.
    numbers = "SELECT number FROM documents UNION ALL SELECT document FROM passages"
    used = new.value(f"SELECT coalesce(max(number), 0) FROM ({numbers})")
    new.set_setting("next_number", max(new.setting("next_number") or 1, used + 1))
    new.set_setting("summary", None)
    LabelTable(new).purge()
