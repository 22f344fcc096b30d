"""What a search may ask of an index, whether that is a folder or lies on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from searchlab.analysis.analyzer import Analyzer
from searchlab.arrays import Bools, Ints, Longs
from searchlab.checkpoints.names import DEFAULT_MODEL, full_name, short_name
from searchlab.errors import SearchlabError, UnknownIdError
from searchlab.ingest.formats import document_parts
from searchlab.ingest.parts import IndexedFile, Part, TextPart
from searchlab.lexical.word_searcher import Selection, WordSearcher
from searchlab.store.grades import GradeTables
from searchlab.store.location import embed_command, refusal
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.stored_documents import StoredDocument
from searchlab.store.vector_sets import VectorSet

if TYPE_CHECKING:
    from searchlab.store.field_index import FieldIndex
    from searchlab.store.stored_vectors import StoredVectors

Result = TypeVar("Result")
Cursor = str | int  # a place among all the documents, which any later snapshot understands


class Inventory(NamedTuple):
    """What `info` says of an index's storage."""

    format: int
    deleted: int  # documents that `delete` keeps out
    segments: int
    bytes: int
    sources: dict[str, int]  # each one's number of documents, by its path
    annotations: Sequence[tuple[str, str, int]] = ()  # each field, its model, and its unlabelled


class Snapshot(ABC):
    """A read-only view of an index. It is valid only inside a job of a `SnapshotReader`.

    It calls each document by an *ordinal*, a small integer that means nothing to another snapshot.
    """

    folder: Path  # on this machine: the index, or the vector cache and grades of a cluster's
    commit_name: str
    analyzer: Analyzer
    searcher: WordSearcher
    grades: GradeTables
    saved_ranker: str | None
    all_sets: list[VectorSet]
    serving_sets: list[VectorSet]
    # By ordinal, or None for none. An extra False is for the -1 that pads a short ranking.
    with_images: Bools | None = None
    textless: Bools | None = None
    # Its rankers by words. The first is the default, and recalls for `rerank`.
    word_rankers: tuple[str, ...] = ("tfidf", "bm25")
    has_vocabulary = True  # whether it holds the terms of `analyzer`, and so knows which it lacks
    is_writable = True  # whether searchlab may keep vectors or a default ranker there
    can_hold_pictures = True

    @property
    @abstractmethod
    def size(self) -> int:
        """How many documents it has."""

    @property
    def max_hits(self) -> int:
        """The most that one query can have."""
        return max(self.size, 1)

    @abstractmethod
    def once(self, key: Hashable, read: Callable[[], Result]) -> Result:
        """Something that is read once for each commit, and then shared."""

    def refusal(self, what: str) -> SearchlabError:
        return refusal(self.folder, what)

    def inventory(self) -> Inventory:
        raise self.refusal("`info`")

    # Documents

    @abstractmethod
    def ids_at(self, ordinals: Ints) -> list[str]: ...

    @abstractmethod
    def ordinals_of(self, keys: Iterable[str]) -> dict[str, int]:
        """For the ids that exist. On a cluster, one call for many ids saves many requests."""

    def ordinal_of(self, key: str) -> int:
        if (ordinal := self.ordinals_of([key]).get(key)) is None:
            raise UnknownIdError(f"No document has the id {key!r:.200}.")
        return ordinal

    def has_id(self, key: str) -> bool:
        return bool(self.ordinals_of([key]))

    @abstractmethod
    def id_ranks(self, ordinals: Ints) -> Ints:
        """Numbers that sort as these documents' ids do, for breaking ties."""

    @abstractmethod
    def sample(self, count: int) -> Ints:
        """At most so many documents from all over the index, and the same ones each time."""

    @abstractmethod
    def some_texts(self, allowed: Selection | None, most: int) -> Ints:
        """Some of the allowed documents that have a text, and all if there are no more."""

    @abstractmethod
    def documents_at(self, ordinals: Ints | list[int]) -> list[StoredDocument]: ...

    @abstractmethod
    def page_after(self, cursor: Cursor | None, count: int) -> tuple[Ints, Cursor | None]:
        """About so many documents, from the first for None, and a cursor if any may be left."""

    def expect_to_show(self, hits: int) -> None:  # noqa: B027
        """The job will read its best so many hits, which a cluster then sends with their scores."""

    def openings(self, keys: Iterable[str], size: int) -> dict[str, tuple[str, str]]:
        """The first `size` characters of the title and the text, for the ids that exist."""
        documents = self.documents_at(list(self.ordinals_of(keys).values()))
        return {found.id: (found.title[:size], found.text[:size]) for found in documents}

    @abstractmethod
    def file(self, number: int) -> tuple[StoredSource, SourceFile]:
        """Where a document came from, by its `file`."""

    def labels_of(self, document: StoredDocument) -> dict[str, str]:
        """Those that `annotate` gave it, by field."""
        return {}

    def is_textless(self, ordinal: int) -> bool:
        return self.textless is not None and bool(self.textless[ordinal])

    def has_videos(self) -> bool:
        return False

    def parts(self, document: StoredDocument) -> list[Part]:
        """What an encoder reads of the document. No file is opened until a part is read."""
        _, file = self.file(document.file)
        text = TextPart(document.title, document.text, document.outline)
        return document_parts(file.format, self.indexed_file(document), text)

    def indexed_file(self, document: StoredDocument) -> IndexedFile:
        source, file = self.file(document.file)
        return IndexedFile(Path(source.path, file.name), document.metadata, file.state, file.layout)

    # Words and fields

    def searcher_for(self, ranker: object) -> WordSearcher:
        """For a ranker by words, whose `str` is its spec."""
        return self.searcher

    def holding_text(self, phrase: str, field: str | None) -> Selection | None:
        """The documents with a phrase, if the index analyses that itself."""
        return None

    def terms_of(self, text: str) -> list[str]:
        """Those by which the index knows a text."""
        return self.analyzer(text)

    def word_settings(self) -> dict[str, object]:
        """How it is searched by words, for the record of a run."""
        return {"stemmer": self.analyzer.stemmer, "stop_words": list(self.analyzer.stop_words)}

    @abstractmethod
    def completions(self, prefix: str) -> Iterator[tuple[str, str]]:
        """The terms of the words that start with this prefix, each with one such word."""

    @abstractmethod
    def nearest_word(self, word: str, limit: int) -> str | None:
        """The index's word that is the fewest edits away, and at most `limit`."""

    @property
    @abstractmethod
    def field_index(self) -> "FieldIndex": ...

    @abstractmethod
    def allowed_among(self, ordinals: Ints, allowed: Selection) -> Ints:
        """Those of these documents that are allowed, in any order."""

    @abstractmethod
    def other_than(self, ordinal: int) -> Selection: ...

    # Vectors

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

    @abstractmethod
    def vectors_of(self, vector_set: VectorSet) -> "StoredVectors": ...

    @abstractmethod
    def passage_spans(self, places: Longs) -> list[tuple[int, int]]:
        """The characters that each of these places of `ScoredPassages` stands for."""
