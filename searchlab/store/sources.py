"""The catalogue's record of where documents came from. Each document belongs to one source."""

import json
import os
import sqlite3
from dataclasses import asdict, dataclass
from typing import NamedTuple

from searchlab.files import expand_home

# The one source of everything that cannot be read again: stdin, pipes and Python's iterables.
STREAM = "-"


@dataclass(frozen=True)
class ReaderOptions:
    encoding: str | None = None
    id_prefix: str = ""


class Source(NamedTuple):
    number: int
    path: str
    options: ReaderOptions
    stamp: str | None  # the state of the file when the index last held exactly its documents

    def __str__(self) -> str:
        return "the source - (stdin, pipes and Python)" if self.path == STREAM else self.path


def source_path(given: str | os.PathLike[str]) -> str:
    """One spelling for each file. A link keeps its own name, since it may be pointed elsewhere."""
    path = expand_home(given).absolute()
    is_pipe = path.is_fifo() or str(path).startswith(("/dev/stdin", "/dev/fd/"))
    return STREAM if given == STREAM or is_pipe else str(path.parent.resolve() / path.name)


def list_sources(connection: sqlite3.Connection) -> list[Source]:
    return [
        Source(number, json.loads(path), ReaderOptions(**json.loads(options)), stamp)
        for number, path, options, stamp in connection.execute("SELECT * FROM sources")
    ]


def save_source(
    connection: sqlite3.Connection, path: str, options: ReaderOptions, stamp: str | None
) -> Source:
    [(number,)] = connection.execute(
        "INSERT INTO sources VALUES (NULL, ?1, ?2, ?3)"
        " ON CONFLICT (path) DO UPDATE SET options = ?2, stamp = ?3 RETURNING number",
        (json.dumps(path), json.dumps(asdict(options)), stamp),
    )
    return Source(number, path, options, stamp)


def forget_source(connection: sqlite3.Connection, source: Source) -> None:
    connection.execute("DELETE FROM sources WHERE number = ?", (source.number,))


def count_documents(connection: sqlite3.Connection, source: Source) -> int:
    query = "SELECT count(*) FROM documents WHERE source = ?"
    return int(connection.execute(query, (source.number,)).fetchone()[0])
