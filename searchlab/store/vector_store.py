"""What `embed` asks of an index, whether that is a folder or lies on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from searchlab.arrays import Floats
from searchlab.ingest.parts import Part
from searchlab.store.vector_sets import VectorSet, VectorSettings
from searchlab.vectors.passage_rows import PassageRow


class Backlog(NamedTuple):
    """Documents that lack a set's vectors."""

    size: int
    kinds: Sequence[type[Part]] = ()  # of their parts, in the order in which to start the encoders
    documents: Iterable[tuple[int, list[Part]]] = ()  # a stream, with the numbers for their rows


class SetWriter(Protocol):
    """Changes the vectors of one set."""

    def add_shard(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """All the rows of some documents. One that has changed or gone meanwhile gets none."""

    def add_unfinished(self, rows: Sequence[PassageRow], vectors: Floats) -> None:
        """Rows of half-embedded documents, which a resumed run may find by their hashes."""

    def finish(self, replaced: VectorSet | None) -> None:
        """End a run. The set then serves in place of the one that it replaces."""

    def drop(self) -> None: ...


class SetsWriter(Protocol):
    """Changes an index's vector sets, under its write lock."""

    def vector_sets(self) -> list[VectorSet]: ...

    def add_vector_set(self, model: str, settings: VectorSettings, serving: bool) -> VectorSet: ...

    def update_vector_set(self, vector_set: VectorSet) -> None: ...

    def vectors(self, vector_set: VectorSet) -> SetWriter: ...


class VectorStore(ABC):
    """It serves one run of `embed`."""

    folder: Path  # as a snapshot's
    scratch: Path  # where a large temporary file may lie

    @abstractmethod
    def sole_embedder(self) -> AbstractContextManager[object]:
        """Held for the whole run. It fails if there is no index, or if another run has it."""

    @abstractmethod
    def vector_sets(self) -> list[VectorSet]: ...

    def has_images(self) -> bool:
        return False

    @abstractmethod
    def backlogs(self, target: VectorSet | None) -> tuple[Backlog, Backlog]:
        """The pending documents of text alone, and those with images. A new set is None."""

    def count_videos_done(self, target: VectorSet | None) -> int:
        """How many videos of the backlog are pending no longer."""
        return 0

    @abstractmethod
    def find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        """The vectors that any set already has for these inputs."""

    @abstractmethod
    def writing(self, seconds: float | None = None) -> AbstractContextManager[SetsWriter]:
        """One commit. It waits so long for another writer, and by default as long as it takes."""
