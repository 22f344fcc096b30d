"""The ledger's record of sources, files and deletions: rows of the catalogue's own tables.

A writer works on a copy of them in its scratch catalogue, and sends back the rows that differ.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator

from searchlab.cluster.client.bulk import Action
from searchlab.cluster.writing.ledger import Ledger, drop, put
from searchlab.store.catalog import Catalog
from searchlab.store.source_tables import (
    SourceFile,
    SourceRecords,
    StoredSource,
    file_from_row,
    source_from_row,
)

# The first column is the key.
_COLUMNS = {
    "sources": "number, path, label, options",
    "files": "number, source, name, format, stamp, size, sha256, is_current, layout",
    "deletions": "id, file, content_sha256, file_sha256",
    "memories": "source, memory",
    "settings": "name, value",
}
_NOT_CURRENT = _COLUMNS["files"].replace("is_current", "0")


class LedgerSources(SourceRecords):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def all(self) -> list[StoredSource]:
        return [source_from_row(*row) for row in sorted(self._ledger.values("sources"))]

    def files(self, source: StoredSource) -> dict[str, SourceFile]:
        files = map(file_from_row, self._ledger.values("files", owner=source.number))
        return {file.name: file for file in files}

    def memory(self, source: StoredSource) -> bytes:
        row = self._ledger.get("memories", source.number)
        return b64decode(row[1]) if row else b""


class LedgerCopy:
    """Each table has a twin, `old_TABLE`, which stays as the ledger was."""

    def __init__(self, catalog: Catalog, ledger: Ledger | None) -> None:
        self._catalog = catalog
        for table, columns in _COLUMNS.items():
            rows = ledger.values(table) if ledger else ()
            if table == "memories":
                rows = ((source, b64decode(memory)) for source, memory in rows)
            places = ", ".join("?" for _ in columns.split())
            catalog.executemany(f"INSERT INTO {table} ({columns}) VALUES ({places})", rows)
            catalog.execute(f"CREATE TABLE old_{table} AS SELECT {columns} FROM {table}")
        catalog.execute("CREATE UNIQUE INDEX old_files_by_number ON old_files (number)")
        catalog.execute("CREATE TABLE touched (file INTEGER PRIMARY KEY)")

    def touch(self, files: Iterable[int]) -> None:
        """Documents of these files are about to change."""
        self._catalog.executemany("INSERT OR IGNORE INTO touched VALUES (?)", zip(files))

    def touched_files(self) -> list[int]:
        """Call it after the last change. A file also counts if its row or its source's changed."""
        self._catalog.execute(
            f"INSERT OR IGNORE INTO touched SELECT number FROM ({_changed('files')})"
            " UNION SELECT number FROM files"
            f" WHERE source IN (SELECT number FROM ({_changed('sources')}))"
        )
        query = "SELECT number FROM files WHERE number IN touched ORDER BY number"
        return self._catalog.column(query)

    def before_documents(self) -> list[Iterator[Action]]:
        """Steps after each of which the next run can carry on: it reads what is not current."""
        old = f"SELECT {_NOT_CURRENT} FROM old_files WHERE number IN touched AND is_current"
        new = f"SELECT {_NOT_CURRENT} FROM files WHERE number NOT IN (SELECT number FROM old_files)"
        return [
            self._puts("files", old),
            self._puts("sources", _changed("sources")),
            self._puts("files", new),
            self._puts("deletions", _changed("deletions")),
        ]

    def after_documents(self) -> list[Iterator[Action]]:
        """A source goes last, so that no row names a number that may be given out again."""
        return [
            self._drops("deletions"),  # Until now, a killed run's `restore` can be given again.
            self._puts("files", f"SELECT {_COLUMNS['files']} FROM files WHERE number IN touched"),
            self._puts("memories", _changed("memories")),
            self._puts("settings", _changed("settings")),
            *map(self._drops, ("memories", "files", "sources")),
        ]

    def _puts(self, table: str, query: str) -> Iterator[Action]:
        for key, *rest in self._catalog.execute(query):
            values = [b64encode(rest[0]).decode()] if table == "memories" else rest
            yield put(table, key, [key, *values], owner=rest[0] if table == "files" else None)

    def _drops(self, table: str) -> Iterator[Action]:
        key = _COLUMNS[table].partition(",")[0]
        query = f"SELECT {key} FROM old_{table} EXCEPT SELECT {key} FROM {table}"
        return (drop(table, name) for (name,) in self._catalog.execute(query))


def _changed(table: str) -> str:
    return f"SELECT {_COLUMNS[table]} FROM {table} EXCEPT SELECT * FROM old_{table}"
