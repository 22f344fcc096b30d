"""Every table of the catalogue, and the migrations from one format to the next.

Readers take a catalogue of any format as it is.
"""

import sqlite3
from pathlib import Path

from searchlab.store.block_writer import BlockWriter, batches
from searchlab.store.catalog import APPLICATION_ID, FORMAT_VERSION, Catalog, check_sqlite
from searchlab.store.stored_documents import read_rows

# A new catalogue starts in format 1 too, and then takes each migration.
_FORMAT_1 = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON

-- Paths and names are JSON, which holds any file name.
CREATE TABLE sources (
    number INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    options TEXT NOT NULL
);
CREATE TABLE files (
    number INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    name TEXT NOT NULL,
    format TEXT NOT NULL,
    stamp TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    is_current INTEGER NOT NULL,
    layout TEXT NOT NULL
);
CREATE INDEX files_by_source ON files (source);

CREATE TABLE documents (
    number INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE,
    metadata TEXT NOT NULL,  -- before the text, so that a filter need not read past that
    title TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX documents_by_file ON documents (file);
CREATE TABLE checksums (file TEXT PRIMARY KEY, size INTEGER NOT NULL, sha256 TEXT NOT NULL);
CREATE TABLE segments (number INTEGER PRIMARY KEY, file TEXT NOT NULL);

CREATE TABLE vector_sets (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    model TEXT NOT NULL,
    settings TEXT NOT NULL,
    serving INTEGER NOT NULL  -- 0 while it is being built to replace another
);
CREATE TABLE shards (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    vector_set INTEGER NOT NULL,  -- negated for the vectors of documents that are not finished
    file TEXT NOT NULL,
    documents BLOB NOT NULL  -- each row's document as int64, negated if the row has no meaning
);
CREATE TABLE passages (
    shard INTEGER NOT NULL,
    row INTEGER NOT NULL,
    document INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    input_hash BLOB,
    PRIMARY KEY (shard, row)
) WITHOUT ROWID;
CREATE INDEX passages_by_input ON passages (input_hash);
"""

# These belong to no format. A catalogue may lack them until its next write adds them.
_ADDITIONS = """
CREATE INDEX IF NOT EXISTS files_by_format ON files (format);

-- What a source has asked to be told at its next update, such as the links of a site's pages.
CREATE TABLE IF NOT EXISTS memories (source INTEGER PRIMARY KEY, memory BLOB NOT NULL);

-- Labels from a classifier. A changed document has a new number, and so loses its labels.
CREATE TABLE IF NOT EXISTS annotations (
    fingerprint INTEGER NOT NULL,
    document INTEGER NOT NULL,
    label TEXT,  -- NULL for a blank document
    PRIMARY KEY (fingerprint, document)
) WITHOUT ROWID;
"""

_GRADE_TABLES = """
CREATE TABLE IF NOT EXISTS queries (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL
);
-- A log of grades. The last row for a query and a document counts, and an undo removes that row.
CREATE TABLE IF NOT EXISTS gradings (
    number INTEGER PRIMARY KEY,
    query TEXT NOT NULL,
    document TEXT NOT NULL,
    grade INTEGER NOT NULL,
    checksum INTEGER NOT NULL  -- of the document, when it was graded
);
"""

_FORMAT_2 = """
ALTER TABLE checksums ADD COLUMN blocks BLOB;
CREATE TABLE deletions (
    id TEXT PRIMARY KEY,
    file INTEGER NOT NULL,
    content_sha256 TEXT NOT NULL,
    file_sha256 TEXT NOT NULL
);
UPDATE files SET is_current = 0;  -- Format 1's readers misread some files.
"""

_FORMAT_3 = """
DROP INDEX documents_by_file;
ALTER TABLE documents RENAME TO old_documents;

-- A document is live while it is here. A changed one gets a new number, and none is used twice.
CREATE TABLE documents (
    id TEXT PRIMARY KEY,
    number INTEGER NOT NULL,
    checksum INTEGER  -- NULL unless it has been graded
) WITHOUT ROWID;
CREATE TABLE blocks (  -- as blocks.py describes
    first INTEGER PRIMARY KEY,
    live INTEGER NOT NULL,
    file INTEGER NOT NULL,
    metadata BLOB NOT NULL,
    content BLOB NOT NULL
);
CREATE INDEX blocks_by_file ON blocks (file, live);
CREATE TABLE counts (file INTEGER PRIMARY KEY, count INTEGER NOT NULL);  -- of its documents

-- A document with a row here is scored by its sections. `headings` is JSON.
CREATE TABLE outlines (
    document INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    headings TEXT NOT NULL
);
UPDATE files SET is_current = 0 WHERE layout != 'null';
"""


def _to_format_2(catalog: Catalog) -> None:
    _run(catalog, _FORMAT_2)


def _to_format_3(catalog: Catalog) -> None:
    _run(catalog, _FORMAT_3)
    writer = BlockWriter(catalog)
    for batch in batches(read_rows(catalog, "old_documents ORDER BY number")):
        writer.copy(batch)
        # The next blocks take the pages that this frees, so the file does not grow.
        catalog.execute("DELETE FROM old_documents WHERE number <= ?", (batch[-1].number,))
    catalog.execute("DROP TABLE old_documents")


_MIGRATIONS = {2: _to_format_2, 3: _to_format_3}


def create_catalog(folder: Path, path: Path) -> Catalog:
    """An empty catalogue for a first build. It has no journal, and its transaction has begun."""
    check_sqlite()
    catalog = sqlite3.connect(path, isolation_level=None, factory=Catalog)
    catalog.folder = folder
    catalog.executescript(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1; BEGIN;" + _FORMAT_1
    )
    migrate(catalog)
    return catalog


def migrate(catalog: Catalog) -> None:
    """Bring the catalogue to the newest format, as part of the caller's transaction."""
    for version in range(catalog.format + 1, FORMAT_VERSION + 1):
        _MIGRATIONS[version](catalog)
        catalog.execute(f"PRAGMA user_version = {version}")
    add_missing_tables(catalog)


def add_missing_tables(catalog: Catalog) -> None:
    _run(catalog, _ADDITIONS + _GRADE_TABLES)


def add_grade_tables(catalog: Catalog) -> None:
    """For a file that holds only grades, and the rankers that they are for."""
    settings = "CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
    _run(catalog, settings + _GRADE_TABLES)


def _run(catalog: Catalog, script: str) -> None:
    """sqlite3's own `executescript` would commit. No comment in the script has a semicolon."""
    for statement in script.split(";"):
        catalog.execute(statement)
