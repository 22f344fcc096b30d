"""A folder's side of `embed`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.ingest.parts import ImagePart, Part, TextPart
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.transaction import sole_embedder
from searchlab.store.vector_sets import VectorSet
from searchlab.store.vector_store import Backlog, SetsWriter, VectorStore
from searchlab.store.writer import open_writer

_PAGE = 256


class FolderVectorStore(VectorStore):
    def __init__(self, reader: FolderReader, first: int = 0) -> None:
        """Its backlogs have only the documents from the number `first` on."""
        self.folder = self.scratch = reader.folder
        self._reader, self._first = reader, first
        self._with_images: Longs = np.empty(0, np.int64)  # of the backlog

    def sole_embedder(self) -> AbstractContextManager[object]:
        self._reader.require_index()  # Only a real index may be given a lock file.
        return sole_embedder(self.folder)

    def vector_sets(self) -> list[VectorSet]:
        return self._reader.read(lambda snapshot: snapshot.all_sets)

    def has_images(self) -> bool:
        return len(self._numbers_by_part[1]) > 0

    def backlogs(self, target: VectorSet | None) -> tuple[Backlog, Backlog]:
        pending = self._reader.read(_pending, target)
        pending = pending[pending >= self._first]
        has_text, has_images = (np.isin(pending, numbers) for numbers in self._numbers_by_part)
        texts, self._with_images = pending[has_text & ~has_images], pending[has_images]
        # Images start first: a ViT's labels are embedded by the text model, on the CPU.
        kinds = [ImagePart, TextPart] if (has_text & has_images).any() else [ImagePart]
        return (
            Backlog(len(texts), [TextPart], self._documents(texts)),
            Backlog(len(self._with_images), kinds, self._documents(self._with_images)),
        )

    def count_videos_done(self, target: VectorSet | None) -> int:
        def count(snapshot: FolderSnapshot) -> int:
            videos = np.intersect1d(self._with_images, snapshot.sources.documents_in(["video"]))
            return len(np.setdiff1d(videos, _pending(snapshot, target)))

        return self._reader.read(count)

    def find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        return self._reader.read(lambda snapshot: snapshot.find_vectors(input_hashes))

    def writing(self, seconds: float | None = None) -> AbstractContextManager[SetsWriter]:
        if seconds is None:
            return open_writer(self.folder, patient=True)
        return open_writer(self.folder, seconds=seconds)

    @cached_property
    def _numbers_by_part(self) -> tuple[Longs, Longs]:
        """Of the documents with a text, and of those with images.

        A document that comes later may have no model to read it, and waits for the next run.
        """

        def read(snapshot: FolderSnapshot) -> tuple[Longs, Longs]:
            with_text = np.setdiff1d(snapshot.summary.numbers, snapshot.textless_numbers)
            return with_text, snapshot.numbers_with_images

        return self._reader.read(read)

    def _documents(self, numbers: Longs) -> Iterator[tuple[int, list[Part]]]:
        """A page at a time, so that no read stays open for the length of the job."""

        def read(page: Longs, snapshot: FolderSnapshot) -> list[tuple[int, list[Part]]]:
            return [(stored.number, snapshot.parts(stored)) for stored in snapshot.documents(page)]

        for start in range(0, len(numbers), _PAGE):
            yield from self._reader.read(partial(read, numbers[start : start + _PAGE]))


def _pending(snapshot: FolderSnapshot, target: VectorSet | None) -> Longs:
    numbers = snapshot.summary.numbers
    return np.sort(numbers[snapshot.vectors_of(target).pending] if target else numbers)
