"""Read one commit of an index."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cache, cached_property, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from searchlab.arrays import Bools, Ints, Longs
from searchlab.checked_files import CheckedFile
from searchlab.checkpoints.names import full_name, short_name
from searchlab.errors import DamageError, SearchlabError
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.pictures import PictureFile
from searchlab.lexical.searcher import Searcher
from searchlab.lexical.segment import Segment
from searchlab.lexical.summary import Summary
from searchlab.store.annotations import Annotator, annotators
from searchlab.store.catalog import (
    CATALOG,
    DOCUMENT_COLUMNS,
    approximations,
    explained,
    open_to_read,
    read_analyzer,
    read_setting,
    segment_files,
)
from searchlab.store.checksums import committed_files, verify_document
from searchlab.store.columns import Column, read_column
from searchlab.store.location import embed_command
from searchlab.store.sources import find_file
from searchlab.store.stored_parts import picture_file, picture_numbers
from searchlab.store.vector_sets import VectorSet, list_sets, list_shards

if TYPE_CHECKING:
    from searchlab.store.stored_vectors import Embedded

Result = TypeVar("Result")


class StoredDocument(NamedTuple):
    number: int
    file: int
    id: str
    title: str
    text: str
    metadata: str


class _Commit:
    """What stays true, and so stays loaded, for as long as a commit is the latest."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.name = read_setting(connection, "commit")
        self.analyzer = read_analyzer(connection)
        self.files = committed_files(folder, connection)
        self.segments = [Segment(self.files[file]) for file in segment_files(connection)]
        self.summary = Summary(self.files[read_setting(connection, "summary")], len(self.segments))
        self.searcher = Searcher(self.segments, self.summary)
        self.vector_sets = list_sets(connection)
        self.saved_ranker: str | None = read_setting(connection, "default_ranker")
        self.embedded: dict[int, Embedded] = {}
        self.columns: dict[str, Column] = {}
        self.pictures: Bools | None = None
        if len(numbers := picture_numbers(connection)):
            self.pictures = np.zeros(self.summary.size + 1, bool)
            self.pictures[self.summary.ordinals_of(numbers)] = True

    def is_loaded(self, name: str) -> bool:
        """Whether this is the commit of that name, and what was verified of it still holds."""
        return name == self.name and not any(map(CheckedFile.was_overwritten, self.files.values()))


class Snapshot:
    """A commit, while a read transaction holds the catalogue at it."""

    def __init__(self, folder: Path, connection: sqlite3.Connection, commit: _Commit) -> None:
        self.folder = folder
        self.connection = connection
        self.commit_name: str = commit.name
        self.files = commit.files
        self.analyzer = commit.analyzer
        self.segments = commit.segments
        self.summary = commit.summary
        self.searcher = commit.searcher
        self.saved_ranker = commit.saved_ranker
        self.all_sets = commit.vector_sets
        self.serving_sets = [vector_set for vector_set in commit.vector_sets if vector_set.serving]
        # If there are any: whether each ordinal is one, and one entry more for the -1 that pads.
        self.pictures = commit.pictures
        self._embedded = commit.embedded
        self._columns = commit.columns
        self._lock = Lock()
        self.file = cache(partial(find_file, connection))  # Most hits share theirs.

    @property
    def size(self) -> int:
        return self.summary.size

    @cached_property
    def annotators(self) -> dict[str, Annotator]:
        return annotators(self.connection)

    def documents(self, numbers: Longs) -> list[StoredDocument]:
        """Those that are live, in the order given."""
        found = {document.number: document for document in self._read("number", numbers.tolist())}
        return [found[number] for number in numbers.tolist() if number in found]

    def documents_at(self, ordinals: Ints | list[int]) -> list[StoredDocument]:
        documents = self.documents(self.summary.numbers_at(np.asarray(ordinals, np.int32)))
        if len(documents) < len(ordinals):
            raise DamageError(self.folder / CATALOG)
        return documents

    def openings(self, keys: Iterable[str], size: int) -> dict[str, tuple[str, str]]:
        """So many characters of the title and of the text, for those ids that the index has."""
        documents = self._read("id", list(keys))
        return {found.id: (found.title[:size], found.text[:size]) for found in documents}

    def is_picture(self, ordinal: int) -> bool:
        return self.pictures is not None and bool(self.pictures[ordinal])

    def picture_file(self, stored: StoredDocument) -> PictureFile:
        return picture_file(self.connection, stored.id, stored.file, stored.metadata)

    def has_id(self, key: str) -> bool:
        return self._number_of(key) is not None

    def ordinal_of(self, key: str) -> int:
        if (number := self._number_of(key)) is None:
            if self.summary.has_id(whole_characters(key)):
                raise DamageError(self.folder / CATALOG)
            raise SearchlabError(f"No document has the id {key!r}.")
        return int(self.summary.ordinals_of(np.array([number]))[0])

    def passage_spans(self, shard: int, rows: range) -> list[tuple[int, int]]:
        return self.connection.execute(
            "SELECT start, end FROM passages WHERE shard = ? AND row BETWEEN ? AND ? ORDER BY row",
            (shard, rows[0], rows[-1]),
        ).fetchall()

    def column(self, name: str) -> Column:
        """A field of every document. It is read once for each commit."""
        with self._lock:
            if name not in self._columns:
                self._columns[name] = read_column(self.connection, self.summary, name)
            return self._columns[name]

    def vectors(self, model: str | None) -> "Embedded":
        """A model's vectors; by default those of the model that was used first."""
        wanted = model and full_name(model)
        for vector_set in self.serving_sets:
            if wanted in (None, vector_set.model):
                return self.embedded(vector_set)
        whose = f" from the model {short_name(wanted)}" if wanted else ""
        raise SearchlabError(
            f"This index has no vectors{whose}; run `{embed_command(self.folder, wanted)}`."
        )

    def embedded(self, vector_set: VectorSet) -> "Embedded":
        from searchlab.store.stored_vectors import (
            Embedded,
        )  # Lexical search is spared these imports.

        with self._lock:
            if vector_set.number not in self._embedded:
                shards = list_shards(self.connection, vector_set.number)
                clusters = approximations(self.connection)
                loaded = Embedded(
                    self.folder, self.files, vector_set, shards, self.summary, clusters
                )
                self._embedded[vector_set.number] = loaded
            return self._embedded[vector_set.number]

    def _read(self, column: str, values: list[int] | list[str]) -> Iterator[StoredDocument]:
        for checksum, *row in self.connection.execute(
            f"SELECT checksum, {DOCUMENT_COLUMNS} FROM documents"
            f" WHERE {column} IN (SELECT value FROM json_each(?))",
            (json.dumps(values),),
        ):
            document = StoredDocument(*row)
            verify_document(self.folder, checksum, document[2:])
            yield document

    def _number_of(self, key: str) -> int | None:
        query = "SELECT number FROM documents WHERE id = ?"
        row = self.connection.execute(query, (whole_characters(key),)).fetchone()
        return row[0] if row else None


class Reader:
    """Runs each job on the latest commit. Any number of threads may share one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._commit: _Commit | None = None

    def read(self, job: Callable[[Snapshot], Result]) -> Result:
        """If a writer removes a file before the job opens it, the job runs on the next commit."""
        failed_at = None
        with explained(self._folder):
            while True:
                with closing(open_to_read(self._folder)) as connection:
                    connection.execute("BEGIN")
                    name, commit = read_setting(connection, "commit"), self._commit
                    try:
                        if commit is None or not commit.is_loaded(name):
                            commit = self._commit = _Commit(self._folder, connection)
                        return job(Snapshot(self._folder, connection, commit))
                    except FileNotFoundError:
                        if failed_at == name:
                            raise
                        failed_at = name
