"""Read one commit of an index."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from searchlab.arrays import Bools, Floats, Ints, Longs
from searchlab.checked_files import CheckedFile
from searchlab.checkpoints.names import full_name, short_name
from searchlab.errors import DamageError, SearchlabError
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.formats import TEXTLESS_FORMATS, document_parts
from searchlab.ingest.parts import Part
from searchlab.lexical.searcher import Searcher
from searchlab.lexical.segment import Segment
from searchlab.lexical.summary import Summary
from searchlab.store.annotations import LabelTable
from searchlab.store.catalog import (
    CATALOG,
    DOCUMENT_COLUMNS,
    format_of,
    open_to_read,
)
from searchlab.store.checksums import committed_files, verify_document
from searchlab.store.columns import FieldValues, read_column, source_fields
from searchlab.store.commit_state import approximations, read_analyzer, read_setting, segment_files
from searchlab.store.failures import explained
from searchlab.store.grades import GradeTables
from searchlab.store.location import embed_command
from searchlab.store.source_tables import SourceTables
from searchlab.store.vector_sets import VectorSet, find_vectors, list_sets, list_shards

if TYPE_CHECKING:
    from searchlab.store.stored_vectors import StoredVectors

Result = TypeVar("Result")


class StoredDocument(NamedTuple):
    number: int
    file: int
    id: str
    title: str
    text: str
    metadata: str


class _Commit:
    """The files and caches of one commit, which its snapshots share while it is the latest."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.name = read_setting(connection, "commit")
        self.analyzer = read_analyzer(connection)
        self.files = committed_files(folder, connection)
        self.segments = [Segment(self.files[file]) for file in segment_files(connection)]
        self.summary = Summary(self.files[read_setting(connection, "summary")], len(self.segments))
        self.searcher = Searcher(self.segments, self.summary)
        self.vector_sets = list_sets(connection)
        self.saved_ranker: str | None = read_setting(connection, "default_ranker")
        self.vectors: dict[int, StoredVectors] = {}
        self.columns: dict[str, FieldValues] = {}
        self.textless_numbers = SourceTables(connection).documents_in(TEXTLESS_FORMATS)
        self.textless: Bools | None = None
        if len(self.textless_numbers):
            self.textless = np.zeros(self.summary.size + 1, bool)
            self.textless[self.summary.ordinals_of(self.textless_numbers)] = True

    def is_loaded(self, name: str) -> bool:
        """Whether this is the commit of that name, and what was verified of it still holds."""
        return name == self.name and not any(map(CheckedFile.was_overwritten, self.files.values()))


class Snapshot:
    """A read-only view of one commit. It is valid only inside `SnapshotReader.read`."""

    def __init__(self, folder: Path, connection: sqlite3.Connection, commit: _Commit) -> None:
        self.folder = folder
        self._connection = connection
        self.sources = SourceTables(connection)
        self.labels = LabelTable(connection)
        self.grades = GradeTables(connection)
        self.commit_name: str = commit.name
        self.files = commit.files
        self.analyzer = commit.analyzer
        self.segments = commit.segments
        self.summary = commit.summary
        self.searcher = commit.searcher
        self.saved_ranker = commit.saved_ranker
        self.all_sets = commit.vector_sets
        self.serving_sets = [vector_set for vector_set in commit.vector_sets if vector_set.serving]
        self.textless_numbers = commit.textless_numbers
        # Whether each ordinal's document has no text part, or None if they all have one. The mask
        # ends with an extra False, for the -1 that pads a short ranking.
        self.textless = commit.textless
        self._vectors = commit.vectors
        self._columns = commit.columns
        self._lock = Lock()
        self.file = cache(self.sources.find_file)  # Many hits come from the same file.

    @property
    def size(self) -> int:
        return self.summary.size

    @property
    def format(self) -> int:
        return format_of(self._connection)

    def count_deletions(self) -> int:
        if self.format == 1:
            return 0
        return int(self._connection.execute("SELECT count(*) FROM deletions").fetchone()[0])

    def bytes_on_disk(self) -> int:
        return sum((self.folder / file).stat().st_size for file in [CATALOG, *self.files])

    def all_documents(self) -> Iterator[StoredDocument]:
        return self._select("ORDER BY number")

    def documents(self, numbers: Longs) -> list[StoredDocument]:
        """The documents that are live, in the order given."""
        found = {document.number: document for document in self._read("number", numbers.tolist())}
        return [found[number] for number in numbers.tolist() if number in found]

    def documents_at(self, ordinals: Ints | list[int]) -> list[StoredDocument]:
        documents = self.documents(self.summary.numbers_at(np.asarray(ordinals, np.int32)))
        if len(documents) < len(ordinals):
            raise DamageError(self.folder / CATALOG)
        return documents

    def openings(self, keys: Iterable[str], size: int) -> dict[str, tuple[str, str]]:
        """The first `size` characters of the title and the text, for the ids that exist."""
        documents = self._read("id", list(keys))
        return {found.id: (found.title[:size], found.text[:size]) for found in documents}

    def is_textless(self, ordinal: int) -> bool:
        return self.textless is not None and bool(self.textless[ordinal])

    def parts(self, document: StoredDocument) -> list[Part]:
        """What an encoder reads of the document. No file is opened until a part is read."""
        source, file = self.file(document.file)
        path = Path(source.path, file.name)
        return document_parts(file.format, path, document.title, document.text, document.metadata)

    def has_id(self, key: str) -> bool:
        return self._number_of(key) is not None

    def ordinal_of(self, key: str) -> int:
        if (number := self._number_of(key)) is None:
            if self.summary.has_id(whole_characters(key)):
                raise DamageError(self.folder / CATALOG)
            raise SearchlabError(f"No document has the id {key!r}.")
        return int(self.summary.ordinals_of(np.array([number]))[0])

    def passage_spans(self, shard: int, rows: range) -> list[tuple[int, int]]:
        return self._connection.execute(
            "SELECT start, end FROM passages WHERE shard = ? AND row BETWEEN ? AND ? ORDER BY row",
            (shard, rows[0], rows[-1]),
        ).fetchall()

    def source_fields(self) -> list[str]:
        """The names of the fields that the documents came with."""
        return source_fields(self._connection)

    def sample_metadata(self, count: int) -> list[dict[str, Any]]:
        rows = self._connection.execute("SELECT metadata FROM documents LIMIT ?", (count,))
        return [json.loads(metadata) for (metadata,) in rows]

    def column(self, name: str) -> FieldValues:
        """A field of every document. It is read once for each commit."""
        with self._lock:
            if name not in self._columns:
                self._columns[name] = read_column(self._connection, self.summary, name)
            return self._columns[name]

    def vectors(self, model: str | None) -> "StoredVectors":
        """A model's vectors; by default those of the model that was used first."""
        wanted = model and full_name(model)
        for vector_set in self.serving_sets:
            if wanted in (None, vector_set.model):
                return self.vectors_of(vector_set)
        whose = f" from the model {short_name(wanted)}" if wanted else ""
        raise SearchlabError(
            f"This index has no vectors{whose}; run `{embed_command(self.folder, wanted)}`."
        )

    def vectors_of(self, vector_set: VectorSet) -> "StoredVectors":
        from searchlab.store.stored_vectors import StoredVectors  # A lexical search needs no FAISS.

        with self._lock:
            if vector_set.number not in self._vectors:
                shards = list_shards(self._connection, vector_set.number)
                clusters = approximations(self._connection)
                loaded = StoredVectors(
                    self.folder, self.files, vector_set, shards, self.summary, clusters
                )
                self._vectors[vector_set.number] = loaded
            return self._vectors[vector_set.number]

    def find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        """The vectors that any set already has for these inputs."""
        return find_vectors(self.folder, self._connection, input_hashes)

    def _read(self, column: str, values: list[int] | list[str]) -> Iterator[StoredDocument]:
        condition = f"WHERE {column} IN (SELECT value FROM json_each(?))"
        return self._select(condition, json.dumps(values))

    def _select(self, clause: str, *parameters: str) -> Iterator[StoredDocument]:
        query = f"SELECT checksum, {DOCUMENT_COLUMNS} FROM documents {clause}"
        for checksum, *row in self._connection.execute(query, parameters):
            document = StoredDocument(*row)
            verify_document(self.folder, checksum, document[2:])
            yield document

    def _number_of(self, key: str) -> int | None:
        query = "SELECT number FROM documents WHERE id = ?"
        row = self._connection.execute(query, (whole_characters(key),)).fetchone()
        return row[0] if row else None


class SnapshotReader:
    """Runs each job on the latest commit. Any number of threads may share one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._commit: _Commit | None = None

    def require_index(self) -> None:
        """Fail if there is no index to read. It loads nothing."""
        with explained(self._folder):
            open_to_read(self._folder).close()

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
