"""What the rest of the package knows of a model that makes vectors.

An `EmbeddingModel` gives a `Splitter`, which cuts a document's part into passages, and an
`Encoder`, which turns the passages' inputs into vectors. Only those two look inside an input.
"""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.cancellation import stop_if_cancelled
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.compute_options import CPU_FP32, ComputeOptions
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import cache_folder, write_whole
from searchlab.ingest.parts import Part, TextPart

NATIVE, FOREIGN, REMOTE = "searchlab", "sentence-transformers", "remote"  # the backends
_FINGERPRINT_DIGITS = 32

Batches = Generator[tuple[Longs, Floats], None, None]  # the places of some inputs, and their rows


class EncoderInput(Protocol):
    """What an encoder reads of one passage. An array of token ids is one."""

    def __len__(self) -> int:
        """Its length in tokens."""

    def tobytes(self) -> bytes:
        """What is hashed to find its vector again. Indexes store the hashes."""


InputT = TypeVar("InputT", bound=EncoderInput)
PartT = TypeVar("PartT", bound=Part)


class Passage(NamedTuple, Generic[InputT]):
    input: InputT
    start: int  # the characters of the document's text that it covers
    end: int

    def moved(self, characters: int) -> "Passage[InputT]":
        return Passage(self.input, self.start + characters, self.end + characters)


class Splitter(ABC, Generic[PartT, InputT]):
    overhead = 100  # the work of a passage that covers no text, in characters of text

    @abstractmethod
    def split(self, parts: Iterable[PartT]) -> Iterator[Iterator[Passage[InputT]]]:
        """The passages of each part. A part is read only as far as its passages are taken."""

    def split_at_limit(self, parts: Iterable[PartT]) -> Iterator[Iterator[Passage[InputT]]]:
        """For a part that gets only one vector: each passage is as long as the model can read."""
        return self.split(parts)

    def can_read(self, passage: Passage[InputT]) -> bool:
        return True


class TextSplitter(Splitter[TextPart, InputT]):
    knows_tokens = True  # False if the lengths of its inputs are only estimates

    @abstractmethod
    def query(self, text: str) -> tuple[InputT | None, bool]:
        """The input for a query, or None for a blank or unreadable one; and whether it was cut."""

    @abstractmethod
    def blank(self) -> Passage[InputT]:
        """The passage of an empty text, for callers that need a vector even for that."""

    def documents(self, documents: Iterable[tuple[str, str]]) -> Iterator[list[Passage[InputT]]]:
        """All the passages of each (title, text)."""
        return map(list, self.split(TextPart(*document) for document in documents))


class Encoder(ABC, Generic[InputT]):
    dimensions: int
    precision: str

    @abstractmethod
    def batches(self, inputs: Sequence[InputT]) -> Batches:
        """Unit rows, a batch at a time and in any order. Closing the generator cancels the rest.

        An input that has become unreadable, such as a file that has gone, is in no batch.
        """

    def encode(self, inputs: Sequence[InputT | None]) -> Floats:
        """A row for each input, in order, with zeros for None."""
        given = {row: item for row, item in enumerate(inputs) if item is not None}
        rows = np.array(list(given), np.int64)
        vectors = np.zeros((len(inputs), self.dimensions), np.float32)
        with closing(self.batches(list(given.values()))) as batches:
            for places, batch in batches:
                vectors[rows[places]] = batch
        return vectors

    def encode_alone(self, item: InputT) -> Floats:
        """For a query: with no batch to change its rounding, and best on the calling thread."""
        vector: Floats = self.encode([item])[0]
        return vector

    def encode_queries(self, queries: Sequence[InputT]) -> Iterator[Floats]:
        """Each gets exactly the vector that it would get alone."""
        for query in queries:
            stop_if_cancelled()
            yield self.encode_alone(query)


@dataclass(frozen=True)
class EmbeddingModel(ABC):
    """An opened model. Nothing heavy is loaded until a splitter or an encoder is asked for."""

    name: str
    folder: Path

    @abstractmethod
    def fingerprint(self) -> str:
        """Equal for two models only if they give the same vectors."""

    @abstractmethod
    def stamp(self) -> str:
        """Cheap to compute. While it stays the same, so does the fingerprint."""

    def kept(self) -> "EmbeddingModel":
        """For a job that recurs: the same model as the last job left it, if that is safe to use.

        sentence-transformers' is not, since an encoder rounds or moves the weights in place.
        """
        return self

    def remembered_fingerprint(self) -> str:
        """For a search, which cannot hash the weights each time. It does not notice disk faults."""
        stamp = self.stamp()
        key = hashlib.sha256(os.fsencode(self.folder) + stamp.encode()).hexdigest()[:32]
        note = cache_folder() / f"fingerprint-{key}"
        with suppress(OSError, UnicodeError):
            if len(known := note.read_text()) == _FINGERPRINT_DIGITS:
                return known
        fingerprint = self.fingerprint()
        if self.stamp() == stamp:
            with suppress(SearchlabError):  # The disk is full.
                write_whole(note, [fingerprint])
        return fingerprint

    @abstractmethod
    def files(self) -> list[Path]:
        """The files that decide its vectors."""

    @property
    @abstractmethod
    def max_tokens(self) -> int: ...

    @property
    @abstractmethod
    def backend(self) -> str:
        """What runs it. Backends take unlike inputs, so one never finds another's by its hash."""

    @property
    def first_backend(self) -> str:
        """What ran it before outputs named their backend."""
        return self.backend

    @abstractmethod
    def splitter(self) -> TextSplitter[Any]: ...

    @abstractmethod
    def encoder(self, options: ComputeOptions, for_queries: bool = False) -> Encoder[Any]: ...

    def query_encoder(self, fingerprint: str) -> Encoder[Any]:
        """For one query at a time. The fingerprint may name what is cached on disk for it."""
        return self.encoder(CPU_FP32, for_queries=True)

    def passage_encoder(self, fingerprint: str, threads: int | None) -> Encoder[Any]:
        """For the few documents that a search needs: as precise as queries, and quick to start."""
        return self.encoder(CPU_FP32._replace(threads=threads))

    def prepare_queries(self, fingerprint: str) -> None:
        """Fill the cache that `query_encoder` reads, so that the first search need not."""
        return

    @property
    def states_pooling(self) -> bool:
        """False if it is a bare network, whose tokens are averaged for want of a better rule."""
        return True

    @property
    def reads_images(self) -> bool:
        return False

    def image_encoder(self, options: ComputeOptions) -> Encoder[Any]:
        raise UsageError(f"The model {self.name} reads no pictures.")

    def native_checkpoint(self, purpose: str) -> Checkpoint:
        """For what needs the states of single tokens."""
        raise UsageError(
            f"{purpose} needs a model that searchlab's own modules load, not {self.name}."
        )
