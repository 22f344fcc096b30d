"""One table or view of a SQLite database, which is opened read-only."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from searchlab.errors import UnreadableError
from searchlab.ingest.databases import open_database
from searchlab.ingest.fields import Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.tables import choose_table

# How FTS and R*Tree name them. SQLite lists them itself only from 3.37 on.
_SHADOWS = (
    *("config", "content", "data", "docsize", "idx", "segdir", "segments", "stat"),
    *("node", "parent", "rowid"),
)


def read_sqlite(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    try:
        with closing(open_database(file.path)) as database:
            columns = {table: _columns(database, table) for table in _tables(database)}
            table = choose_table(file.name, columns, wanted, options.table)
            rows = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
            names = [column[0] for column in rows.description]
            for number, row in enumerate(rows, 1):
                yield f"row {number} of {table!r}", dict(zip(names, row, strict=True))
    except sqlite3.DatabaseError as error:
        raise UnreadableError(file.name, error) from None


def _tables(database: sqlite3.Connection) -> list[str]:
    """The tables and views, except those in which a full-text table keeps its index."""
    rows = database.execute(
        "SELECT name, sql LIKE 'CREATE VIRTUAL%', sql LIKE '%fts%' FROM sqlite_master"
        " WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'"
    ).fetchall()
    shadows = {f"{name}_{part}" for name, is_virtual, _ in rows if is_virtual for part in _SHADOWS}
    return [
        name
        for name, is_virtual, is_full_text in rows
        if name not in shadows and (is_full_text or not is_virtual)
    ]


def _columns(database: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))]
