"""Read one commit of an index."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.arrays import Bools, Floats, Ints, Longs
from searchlab.checked_files import CheckedFile
from searchlab.checkpoints.names import DEFAULT_MODEL, full_name, short_name
from searchlab.errors import DamageError, SearchlabError, UnknownIdError
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.formats import IMAGE_FORMATS, document_parts
from searchlab.ingest.parts import IndexedFile, Part, TextPart
from searchlab.lexical.searcher import Searcher
from searchlab.lexical.segment import Segment
from searchlab.store.annotations import LabelTable
from searchlab.store.catalog import CATALOG, Catalog
from searchlab.store.checksums import committed_files
from searchlab.store.columns import FieldValues, read_column, source_fields
from searchlab.store.grades import GradeTables
from searchlab.store.location import embed_command
from searchlab.store.source_tables import SourceFile, SourceTables, StoredSource
from searchlab.store.stored_documents import (
    StoredDocument,
    all_documents,
    all_metadata,
    find_documents,
    read_documents,
)
from searchlab.store.summaries import open_summary
from searchlab.store.vector_sets import VectorSet, find_vectors, list_sets

if TYPE_CHECKING:
    from searchlab.store.stored_vectors import StoredVectors

Result = TypeVar("Result")

_KNOWN_FILES = 4096


class Snapshot:
    """A read-only view of one commit. It is valid only inside a job of a `SnapshotReader`."""

    def __init__(self, catalog: Catalog, earlier: "Snapshot | None" = None) -> None:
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
        """By ordinal, or None for none. An extra False is for the -1 that pads a short ranking."""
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

    def through(self, catalog: Catalog) -> "Snapshot":
        """A copy on another connection. It shares the loaded files and caches."""
        snapshot = copy(self)
        snapshot._connect(catalog)
        return snapshot

    def once(self, key: Hashable, read: Callable[[], Result]) -> Result:
        """Something that is read from the catalogue once for each commit, and then shared."""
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

    def count_deletions(self) -> int:
        return 0 if self.format == 1 else int(self._catalog.value("SELECT count(*) FROM deletions"))

    def bytes_on_disk(self) -> int:
        return sum((self.folder / file).stat().st_size for file in [CATALOG, *self.files])

    def all_documents(self) -> Iterator[StoredDocument]:
        return all_documents(self._catalog)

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

    def openings(self, keys: Iterable[str], size: int) -> dict[str, tuple[str, str]]:
        """The first `size` characters of the title and the text, for the ids that exist."""
        documents = find_documents(self._catalog, keys)
        return {found.id: (found.title[:size], found.text[:size]) for found in documents}

    def is_textless(self, ordinal: int) -> bool:
        return self.textless is not None and bool(self.textless[ordinal])

    def parts(self, document: StoredDocument) -> list[Part]:
        """What an encoder reads of the document. No file is opened until a part is read."""
        _, file = self.file(document.file)
        text = TextPart(document.title, document.text, document.outline)
        return document_parts(file.format, self.indexed_file(document), text)

    def indexed_file(self, document: StoredDocument) -> IndexedFile:
        source, file = self.file(document.file)
        return IndexedFile(Path(source.path, file.name), document.metadata, file.state, file.layout)

    def has_id(self, key: str) -> bool:
        query = "SELECT 1 FROM documents WHERE id = ?"
        return bool(self._catalog.value(query, whole_characters(key)))

    def ordinal_of(self, key: str) -> int:
        """By the summary, since the catalogue's list of ids has no checksum."""
        if (ordinal := self.summary.ordinal_of(whole_characters(key))) is None:
            raise UnknownIdError(f"No document has the id {key!r:.200}.")
        return ordinal

    def passage_spans(self, shards: Longs, rows: Longs) -> list[tuple[int, int]]:
        """The characters that each of these rows of these shards stands for."""
        spans = self._catalog.execute(
            "SELECT start, end FROM json_each(?) CROSS JOIN passages"
            " ON shard = value >> 32 AND row = value & 0xFFFFFFFF",
            (json.dumps((shards << 32 | rows).tolist()),),
        ).fetchall()
        if len(spans) != len(rows):
            raise DamageError(self.folder / CATALOG)
        return spans

    def source_fields(self) -> list[str]:
        """The names of the fields that the documents came with."""
        return source_fields(self._catalog)

    def sample_metadata(self, count: int) -> list[dict[str, Any]]:
        return [metadata for _, metadata in islice(all_metadata(self._catalog), count)]

    def column(self, name: str) -> FieldValues:
        """A field of every document."""
        return self.once(("column", name), lambda: read_column(self._catalog, self.summary, name))

    def model_name(self, model: str | None) -> str:
        """The full name. By default it is the model that was used first, as in `embed`."""
        names = [vector_set.model for vector_set in self.serving_sets]
        if model is None:
            return names[0] if names else full_name(DEFAULT_MODEL)
        # A name that the index stores keeps its meaning, whatever folders lie here.
        return model if model in names else full_name(model)

    def stored_vectors(self, model: str | None) -> "StoredVectors | None":
        name = self.model_name(model)
        found = (vector_set for vector_set in self.serving_sets if vector_set.model == name)
        return next(map(self.vectors_of, found), None)

    def vectors(self, model: str | None, other_cure: str = "") -> "StoredVectors":
        """For what needs the vectors of the whole index."""
        if stored := self.stored_vectors(model):
            return stored
        name = model and self.model_name(model)
        whose = f" from the model {short_name(name)}" if name else ""
        command = embed_command(self.folder, name)
        raise SearchlabError(f"This index has no vectors{whose}; run `{command}`{other_cure}.")

    def vectors_of(self, vector_set: VectorSet) -> "StoredVectors":
        from searchlab.store.stored_vectors import StoredVectors  # A lexical search needs no FAISS.

        return self.once(
            ("vectors", vector_set.number),
            lambda: StoredVectors(self._catalog, self.files, self.summary, vector_set),
        )

    def find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        """The vectors that any set already has for these inputs."""
        return find_vectors(self._catalog, input_hashes)
