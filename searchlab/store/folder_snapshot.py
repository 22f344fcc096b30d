"""Read one commit of an index in a folder."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.arrays import Bools, Floats, Ints, Longs
from searchlab.checked_files import CheckedFile
from searchlab.errors import DamageError
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.formats import IMAGE_FORMATS
from searchlab.lexical.searcher import Searcher
from searchlab.lexical.segment import Segment
from searchlab.store import vocabulary
from searchlab.store.annotations import LabelTable
from searchlab.store.catalog import CATALOG, Catalog
from searchlab.store.checksums import committed_files
from searchlab.store.columns import source_fields
from searchlab.store.grades import GradeTables
from searchlab.store.snapshot import Cursor, Inventory, Snapshot
from searchlab.store.source_tables import SourceFile, SourceTables, StoredSource
from searchlab.store.stored_documents import (
    StoredDocument,
    all_documents,
    find_documents,
    numbers_in_file,
    read_documents,
)
from searchlab.store.summaries import open_summary
from searchlab.store.vector_sets import VectorSet, find_vectors, list_sets, read_passages
from searchlab.vectors.passage_rows import PassageRow, by_document

if TYPE_CHECKING:
    from searchlab.store.field_index import FieldIndex
    from searchlab.store.folder_vectors import FolderVectors

Result = TypeVar("Result")

_KNOWN_FILES = 4096


class FolderSnapshot(Snapshot):
    """Its ordinals number all the documents, in the order of their ids."""

    def __init__(self, catalog: Catalog, earlier: "FolderSnapshot | None" = None) -> None:
        """The files that it shares with an `earlier` one are not mapped or verified again."""
        self._connect(catalog)
        self.folder = catalog.folder
        self.commit_name: str = catalog.setting("commit")
        self.analyzer: Analyzer = catalog.analyzer()
        if earlier and earlier.analyzer == self.analyzer:
            self.analyzer = earlier.analyzer  # It remembers words' terms.
        self.files: dict[str, CheckedFile] = committed_files(catalog)
        for name, file in earlier.files.items() if earlier else ():
            if name in self.files and file.stands_for(self.files[name]):
                self.files[name] = file
        loaded = earlier._segment_of if earlier else {}
        self._segment_of: dict[CheckedFile, Segment] = {
            file: loaded[file] if file in loaded else Segment(file)
            for file in map(self.files.__getitem__, catalog.segment_files())
        }
        self.segments = list(self._segment_of.values())
        self.summary = open_summary(catalog, self.files, self.segments)
        self.searcher = Searcher(self.segments, self.summary)
        self.saved_ranker: str | None = catalog.setting("default_ranker")
        self.all_sets = list_sets(catalog)
        self.serving_sets = [vector_set for vector_set in self.all_sets if vector_set.serving]
        self.numbers_with_images = numbers = self.sources.documents_in(IMAGE_FORMATS)
        self.textless_numbers = self.sources.textless_documents() if len(numbers) else numbers
        self.with_images = self._mask(self.numbers_with_images)
        self.textless = self._mask(self.textless_numbers)
        self._known: dict[Hashable, Any] = {}
        self._known_files: dict[int, tuple[StoredSource, SourceFile]] = {}

    def _mask(self, numbers: Longs) -> Bools | None:
        if not len(numbers):
            return None
        mask = np.zeros(self.summary.size + 1, bool)
        mask[self.summary.ordinals_of(numbers)] = True
        return mask

    def _connect(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._lock = RLock()
        self.sources = SourceTables(catalog)
        self.labels = LabelTable(catalog)
        self.grades = GradeTables(catalog)

    def is_intact(self) -> bool:
        """Whether what was verified of its files still holds."""
        return not any(map(CheckedFile.was_overwritten, self.files.values()))

    def through(self, catalog: Catalog) -> "FolderSnapshot":
        """A copy on another connection. It shares the loaded files and caches."""
        snapshot = copy(self)
        snapshot._connect(catalog)
        return snapshot

    def once(self, key: Hashable, read: Callable[[], Result]) -> Result:
        with self._lock:
            if key not in self._known:
                value = read()
                self._catalog.confirm_reads()
                self._known[key] = value
            known: Result = self._known[key]
        return known

    def file(self, number: int) -> tuple[StoredSource, SourceFile]:
        if (found := self._known_files.get(number)) is None:
            found = self.sources.find_file(number)
            self._catalog.confirm_reads()
            if len(self._known_files) >= _KNOWN_FILES:
                self._known_files.clear()
            self._known_files[number] = found
        return found

    @property
    def size(self) -> int:
        return self.summary.size

    @property
    def format(self) -> int:
        return self._catalog.format

    def inventory(self) -> Inventory:
        sources, labels = self.sources, self.labels
        return Inventory(
            self.format,
            len(self.deletions()),
            len(self.segments),
            sum((self.folder / file).stat().st_size for file in [CATALOG, *self.files]),
            {source.path: sources.count_documents(source) for source in sources.all()},
            [
                (field, annotator.model, len(labels.unlabelled(annotator)))
                for field, annotator in labels.annotators.items()
            ],
        )

    def deletions(self) -> list[tuple[str, int, str, str]]:
        """The rows of the documents that `delete` keeps out."""
        return [] if self.format == 1 else [*self._catalog.execute("SELECT * FROM deletions")]

    def all_documents(self) -> Iterator[StoredDocument]:
        return all_documents(self._catalog)

    def documents_of(self, file: SourceFile) -> Iterator[StoredDocument]:
        return read_documents(self._catalog, numbers_in_file(self._catalog, file.number))

    def documents(self, numbers: Longs) -> list[StoredDocument]:
        """The documents that are live, in the order given."""
        return list(read_documents(self._catalog, numbers.tolist()))

    def documents_at(self, ordinals: Ints | list[int]) -> list[StoredDocument]:
        """They are read in the order of their numbers, so that no block is unpacked twice."""
        numbers = self.summary.numbers.take(ordinals).tolist()
        found = {one.number: one for one in read_documents(self._catalog, sorted(numbers))}
        try:
            return [found[number] for number in numbers]
        except KeyError:
            raise DamageError(self.folder / CATALOG) from None

    def page_after(self, cursor: Cursor | None, count: int) -> tuple[Ints, Cursor | None]:
        def id_at(ordinal: int) -> str:
            return self.ids_at(np.array([ordinal], np.int32))[0]

        start = bisect_right(range(self.size), str(cursor or ""), key=id_at)
        end = min(start + count, self.size)
        return np.arange(start, end, dtype=np.int32), id_at(end - 1) if end < self.size else None

    def openings(self, keys: Iterable[str], size: int) -> dict[str, tuple[str, str]]:
        documents = find_documents(self._catalog, keys)
        return {found.id: (found.title[:size], found.text[:size]) for found in documents}

    def has_id(self, key: str) -> bool:
        query = "SELECT 1 FROM documents WHERE id = ?"
        return bool(self._catalog.value(query, whole_characters(key)))

    def ordinals_of(self, keys: Iterable[str]) -> dict[str, int]:
        """By the summary, since the catalogue's list of ids has no checksum."""
        found = {key: self.summary.ordinal_of(whole_characters(key)) for key in keys}
        return {key: ordinal for key, ordinal in found.items() if ordinal is not None}

    def ids_at(self, ordinals: Ints) -> list[str]:
        return self.summary.ids.take(ordinals)

    def id_ranks(self, ordinals: Ints) -> Ints:
        return ordinals

    def sample(self, count: int) -> Ints:
        return np.linspace(0, self.size - 1, min(self.size, count), dtype=np.int32)

    def some_texts(self, allowed: Bools | None, most: int) -> Ints:
        wanted = np.ones(self.size, bool) if allowed is None else allowed
        if self.textless is not None:
            wanted = wanted & ~self.textless[:-1]
        return np.flatnonzero(wanted)[:most].astype(np.int32)

    def labels_of(self, document: StoredDocument) -> dict[str, str]:
        return self.labels.of(document.number) if self.labels.annotators else {}

    def has_videos(self) -> bool:
        return self.once("videos", lambda: len(self.sources.documents_in(["video"])) > 0)

    def completions(self, prefix: str) -> Iterator[tuple[str, str]]:
        return vocabulary.completions(self, prefix)

    def nearest_word(self, word: str, limit: int) -> str | None:
        return vocabulary.nearest_word(self, word, limit)

    @property
    def field_index(self) -> "FieldIndex":
        from searchlab.store.folder_field_index import (
            FolderFieldIndex,  # A plain search starts sooner.
        )

        return FolderFieldIndex(self, self._catalog)

    def allowed_among(self, ordinals: Ints, allowed: Bools) -> Ints:
        return ordinals[allowed[ordinals]]

    def other_than(self, ordinal: int) -> Bools:
        others: Bools = np.arange(self.size) != ordinal
        return others

    def passage_spans(self, places: Longs) -> list[tuple[int, int]]:
        return read_passages(self._catalog, "start, end", places)

    def passage_rows(
        self, vector_set: VectorSet, numbers: Sequence[int]
    ) -> dict[int, tuple[list[PassageRow], Floats]]:
        """Those of each of these documents that `embed` has seen, with their vectors."""
        stored = self.vectors_of(vector_set)
        ordinals = self.summary.ordinals_of(np.array(numbers, np.int64))
        seen = ordinals[~stored.are_pending(ordinals)]
        places, vectors = stored.rows_of(seen)
        columns = ", ".join(PassageRow._fields)
        rows = [PassageRow(*row) for row in read_passages(self._catalog, columns, places)]
        found = by_document(rows, vectors)  # It lacks those that the model could not read.
        return {
            one: found.get(one, ([], vectors[:0])) for one in self.summary.numbers[seen].tolist()
        }

    def source_fields(self) -> list[str]:
        """The names of the fields that the documents came with."""
        return source_fields(self._catalog)

    def vectors_of(self, vector_set: VectorSet) -> "FolderVectors":
        from searchlab.store.folder_vectors import FolderVectors  # A lexical search needs no FAISS.

        return self.once(
            ("vectors", vector_set.number),
            lambda: FolderVectors(
                self._catalog, self.files, self.summary, vector_set, self.textless
            ),
        )

    def find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        """The vectors that any set already has for these inputs."""
        return find_vectors(self._catalog, input_hashes)
