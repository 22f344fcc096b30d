"""The catalogue's record of where documents came from: each from one file of one source."""

import json
import os
import sqlite3
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from searchlab.errors import UsageError
from searchlab.files import expand_home
from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.file_state import FileState
from searchlab.ingest.reader_options import ReaderOptions

# The one source of everything that cannot be read again: stdin, pipes and Python's iterables.
STREAM = "-"
# The file of that source which has the documents whose own file a repair could not tell.
SALVAGED = "salvaged"


class Source(NamedTuple):
    number: int
    path: str
    label: str  # the id of a file that is one document; for a folder, how its files' ids begin
    options: ReaderOptions

    def __str__(self) -> str:
        return "the source - (stdin, pipes and Python)" if self.path == STREAM else self.path


class SourceFile(NamedTuple):
    number: int
    source: int
    name: str  # its path from the folder, or empty for the source itself
    format: str = ""
    state: FileState = FileState()  # when it was last read
    is_current: bool = False  # whether the index holds exactly the documents of that state
    layout: Layout | None = None  # if it is one document


def source_path(given: str | os.PathLike[str]) -> str:
    """One spelling for each file. A link keeps its own name, since it may be pointed elsewhere."""
    if given == "":
        raise UsageError("The name of a source is empty.")
    path = expand_home(given).absolute()
    if given == STREAM or path.is_fifo() or str(path).startswith(("/dev/stdin", "/dev/fd/")):
        return STREAM
    return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)


def source_label(given: str | os.PathLike[str]) -> str:
    """A file below the current folder keeps its typed path, so that `*/README.md` can be given."""
    typed, path = expand_home(given), Path(source_path(given))
    is_below = not typed.is_absolute() and ".." not in typed.parts
    return str(typed) if is_below and not path.is_dir() else path.name


def list_sources(connection: sqlite3.Connection) -> list[Source]:
    return [_source(*row) for row in connection.execute("SELECT * FROM sources")]


def save_source(connection: sqlite3.Connection, source: Source) -> Source:
    """A new one gets its number here."""
    [(number,)] = connection.execute(
        "INSERT INTO sources VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
        " SET path = ?2, options = ?4 RETURNING number",
        [
            source.number or None,
            *map(json.dumps, (source.path, source.label, asdict(source.options))),
        ],
    )
    return source._replace(number=number)


def forget_source(connection: sqlite3.Connection, source: Source) -> None:
    forget_files(connection, [file.number for file in list_files(connection, source).values()])
    connection.execute("DELETE FROM sources WHERE number = ?", (source.number,))


def count_documents(connection: sqlite3.Connection, source: Source) -> int:
    query = "SELECT count(*) FROM files JOIN documents ON file = files.number WHERE source = ?"
    return int(connection.execute(query, (source.number,)).fetchone()[0])


def list_files(connection: sqlite3.Connection, source: Source) -> dict[str, SourceFile]:
    rows = connection.execute("SELECT * FROM files WHERE source = ?", (source.number,))
    return {file.name: file for file in map(_file, rows)}


def find_file(connection: sqlite3.Connection, number: int) -> tuple[Source, SourceFile]:
    file = _file(connection.execute("SELECT * FROM files WHERE number = ?", (number,)).fetchone())
    [row] = connection.execute("SELECT * FROM sources WHERE number = ?", (file.source,))
    return _source(*row), file


def save_file(connection: sqlite3.Connection, file: SourceFile) -> SourceFile:
    """A new one has the number 0, and gets its own here."""
    name, layout = json.dumps(file.name), json.dumps(file.layout)
    [(number,)] = connection.execute(
        "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
        (file.number or None, file.source, name, file.format, *file.state, file.is_current, layout),
    )
    return file._replace(number=number)


def read_again(connection: sqlite3.Connection, file: int) -> None:
    connection.execute("UPDATE files SET is_current = 0 WHERE number = ?", (file,))


def forget_files(connection: sqlite3.Connection, files: list[int]) -> None:
    """Their numbers may be given out again, so no deletion may go on naming them."""
    among = "IN (SELECT value FROM json_each(?))"
    connection.execute(f"DELETE FROM files WHERE number {among}", (json.dumps(files),))
    connection.execute(f"UPDATE deletions SET file = 0 WHERE file {among}", (json.dumps(files),))


def has_gone(connection: sqlite3.Connection, file: int) -> bool:
    """From the catalogue, or from its place on the disk."""
    if not connection.execute("SELECT 1 FROM files WHERE number = ?", (file,)).fetchone():
        return True
    source, own = find_file(connection, file)
    return not os.path.lexists(Path(source.path, own.name))


def _source(number: int, path: str, label: str, options: str) -> Source:
    remembered = ReaderOptions().updated(json.loads(options))
    return Source(number, json.loads(path), json.loads(label), remembered)


def _file(row: tuple[Any, ...]) -> SourceFile:
    number, source, name, kind, *state, is_current, layout = row
    parts = json.loads(layout)
    own = FileState(*state), bool(is_current), parts and Layout(*parts)
    return SourceFile(number, source, json.loads(name), kind, *own)
