"""The catalogue's record of where documents came from: each from one file of one source."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Longs
from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.file_state import FileState
from searchlab.ingest.formats import IMAGE_FORMATS, WHOLE_FORMATS
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources import STREAM, is_url
from searchlab.store.catalog import Catalog
from searchlab.store.stored_documents import count_in_files, numbers_in_files

# The file, in the source STREAM, of the documents whose real file a repair could not identify.
SALVAGED = "salvaged"
_HAS_FORMAT = "format IN (SELECT value FROM json_each(?))"


class StoredSource(NamedTuple):
    number: int
    path: str
    label: str  # the id of a file that is one document; for a folder, how its files' ids begin
    options: ReaderOptions

    def __str__(self) -> str:
        return "the source - (stdin, pipes and Python)" if self.path == STREAM else self.path

    def place_of(self, file: "SourceFile") -> str:
        """A file's path, or a page's URL."""
        return file.name if file.is_page else str(Path(self.path, file.name))

    @property
    def has_left_the_disk(self) -> bool:
        return self.path != STREAM and not is_url(self.path) and not os.path.lexists(self.path)


class SourceFile(NamedTuple):
    number: int
    source: int
    name: str  # its path from the folder, its URL in a site, or empty for the source itself
    format: str = ""
    state: FileState = FileState()  # when it was last read
    is_current: bool = False  # whether the index holds exactly the documents of that state
    layout: Layout | None = None  # if it is one document

    @property
    def is_whole(self) -> bool:
        """Whether it was read as one document."""
        return self.format in WHOLE_FORMATS

    @property
    def is_page(self) -> bool:
        """Whether it came from a site."""
        return is_url(self.name)


class SourceRecords(ABC):
    """What a preview or a crawl must know of an index before any writer is opened."""

    @abstractmethod
    def all(self) -> list[StoredSource]: ...

    @abstractmethod
    def files(self, source: StoredSource) -> dict[str, SourceFile]: ...

    @abstractmethod
    def memory(self, source: StoredSource) -> bytes: ...


class SourceTables(SourceRecords):
    """An update calls these for every file of a folder, so they use plain sqlite3."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def all(self) -> list[StoredSource]:
        return [source_from_row(*row) for row in self._catalog.execute("SELECT * FROM sources")]

    def count_documents(self, source: StoredSource) -> int:
        return count_in_files(self._catalog, "source = ?", source.number)

    def count_in(self, file: SourceFile) -> int:
        return count_in_files(self._catalog, "files.number = ?", file.number)

    def files(self, source: StoredSource) -> dict[str, SourceFile]:
        rows = self._catalog.execute("SELECT * FROM files WHERE source = ?", (source.number,))
        return {file.name: file for file in map(file_from_row, rows)}

    def named_files(self, source: StoredSource, names: Iterable[str]) -> dict[str, SourceFile]:
        rows = self._catalog.execute(
            "SELECT * FROM files WHERE source = ? AND name IN (SELECT value FROM json_each(?))",
            (source.number, json.dumps(list(map(json.dumps, names)))),
        )
        return {file.name: file for file in map(file_from_row, rows)}

    def find_file(self, number: int) -> tuple[StoredSource, SourceFile]:
        rows = self._catalog.execute("SELECT * FROM files WHERE number = ?", (number,))
        file = file_from_row(rows.fetchone())
        [row] = self._catalog.execute("SELECT * FROM sources WHERE number = ?", (file.source,))
        return source_from_row(*row), file

    def whole_files(self) -> Iterator[tuple[int, StoredSource, SourceFile]]:
        """Each document that is a whole file, by its number."""
        sources = {source.number: source for source in self.all()}
        formats = json.dumps(list(WHOLE_FORMATS))
        for number, row in numbers_in_files(self._catalog, _HAS_FORMAT, formats):
            file = file_from_row(row)
            yield number, sources[file.source], file

    def lacking_sections(self) -> list[StoredSource]:
        """The sources with files that were last read into a format that had no sections."""
        unread = numbers_in_files(self._catalog, "NOT is_current AND layout != 'null'")
        lacking = {
            file_from_row(row).source
            for number, row in unread
            if not self._catalog.value("SELECT 1 FROM outlines WHERE document = ?", number)
        }
        return [source for source in self.all() if source.number in lacking]

    def has_gone(self, number: int) -> bool:
        """Whether a file has gone from the catalogue, or from its place on the disk."""
        if not self._catalog.value("SELECT 1 FROM files WHERE number = ?", number):
            return True
        source, file = self.find_file(number)
        return not file.is_page and not os.path.lexists(source.place_of(file))

    def documents_in(self, formats: Iterable[str]) -> Longs:
        """The numbers of the documents that came from files of these formats."""
        found = numbers_in_files(self._catalog, _HAS_FORMAT, json.dumps(list(formats)))
        return np.array([number for number, _ in found], np.int64)

    def textless_documents(self) -> Longs:
        """Those with images and no text: pictures, and videos that have no subtitles."""
        condition = f"{_HAS_FORMAT} AND (layout = 'null' OR json_extract(layout, '$[1]') = '[]')"
        found = numbers_in_files(self._catalog, condition, json.dumps(list(IMAGE_FORMATS)))
        return np.array([number for number, _ in found], np.int64)

    def save(self, source: StoredSource) -> StoredSource:
        """A new source has the number 0, and is given a real one here."""
        values = map(json.dumps, (source.path, source.label, asdict(source.options)))
        [(number,)] = self._catalog.execute(
            "INSERT INTO sources VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
            " SET path = ?2, label = ?3, options = ?4 RETURNING number",
            (source.number or None, *values),
        )
        return source._replace(number=number)

    def memory(self, source: StoredSource) -> bytes:
        query = "SELECT memory FROM memories WHERE source = ?"
        found = self._catalog.has_table("memories") and self._catalog.value(query, source.number)
        return found or b""

    def save_memory(self, source: StoredSource, memory: bytes) -> None:
        if memory:
            self._catalog.execute("REPLACE INTO memories VALUES (?, ?)", (source.number, memory))

    def forget(self, source: StoredSource) -> None:
        self._catalog.execute("DELETE FROM memories WHERE source = ?", (source.number,))
        self.forget_files([file.number for file in self.files(source).values()])
        self._catalog.execute("DELETE FROM sources WHERE number = ?", (source.number,))

    def save_file(self, file: SourceFile) -> SourceFile:
        """A new file has the number 0, and is given a real one here."""
        identity = file.number or None, file.source, json.dumps(file.name)
        [(number,)] = self._catalog.execute(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
            (*identity, file.format, *file.state, file.is_current, json.dumps(file.layout)),
        )
        return file._replace(number=number)

    def read_again(self, file: int) -> None:
        """Make the next update read this file, even if it has not changed."""
        self._catalog.execute("UPDATE files SET is_current = 0 WHERE number = ?", (file,))

    def forget_files(self, files: list[int]) -> None:
        """Their numbers may be given out again, so no deletion may go on naming them."""
        among, numbers = "IN (SELECT value FROM json_each(?))", (json.dumps(files),)
        self._catalog.execute(f"DELETE FROM files WHERE number {among}", numbers)
        self._catalog.execute(f"UPDATE deletions SET file = 0 WHERE file {among}", numbers)


def source_from_row(number: int, path: str, label: str, options: str) -> StoredSource:
    remembered = ReaderOptions().updated(json.loads(options))
    return StoredSource(number, json.loads(path), json.loads(label), remembered)


def file_from_row(row: Sequence[Any]) -> SourceFile:
    number, source, name, format, *state, is_current, layout = row
    layout = (fields := json.loads(layout)) and Layout(*fields)
    return SourceFile(
        number, source, json.loads(name), format, FileState(*state), bool(is_current), layout
    )
