"""The object that a write transaction yields. Everything done through it is one commit."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.store.annotations import LabelTable
from searchlab.store.block_packing import Fields
from searchlab.store.catalog import Catalog
from searchlab.store.checksums import check_none_is_lost
from searchlab.store.grades import GradeTables
from searchlab.store.index_store import IndexWriter
from searchlab.store.segment_builder import SegmentBuilder
from searchlab.store.segments import SegmentWriter
from searchlab.store.stored_documents import all_documents
from searchlab.store.transaction import LOCK_SECONDS, erase_afterwards, transaction
from searchlab.store.vector_cache import forget_deleted
from searchlab.store.vector_sets import VectorSet, VectorSettings, list_sets
from searchlab.store.vector_writer import VectorWriter


class Writer(IndexWriter):
    """Changes an index: its documents, and the segments, vectors and labels that follow them."""

    def __init__(self, catalog: Catalog, builder: SegmentBuilder) -> None:
        super().__init__(catalog)
        self.segments = SegmentWriter(catalog, builder)
        self.labels = LabelTable(catalog)

    @property
    def analyzer(self) -> Analyzer:
        return self.segments.analyzer

    def use_analyzer(self, analyzer: Analyzer) -> None:
        self.segments.use_analyzer(analyzer)

    def texts(self) -> Iterator[str]:
        """The title and the text of every document."""
        for document in all_documents(self._catalog, verify=False):
            yield from (document.title, document.text)

    def set_default_ranker(self, spec: str | None) -> None:
        self._catalog.set_setting("default_ranker", spec)

    def vector_sets(self) -> list[VectorSet]:
        return list_sets(self._catalog)

    def add_vector_set(self, model: str, settings: VectorSettings, serving: bool) -> VectorSet:
        self._catalog.execute(
            "INSERT INTO vector_sets (model, settings, serving) VALUES (?, ?, ?)",
            (model, json.dumps(asdict(settings)), serving),
        )
        return self.vector_sets()[-1]

    def update_vector_set(self, vector_set: VectorSet) -> None:
        self._catalog.execute(
            "UPDATE vector_sets SET model = ?, settings = ? WHERE number = ?",
            (vector_set.model, json.dumps(asdict(vector_set.settings)), vector_set.number),
        )

    def vectors(self, vector_set: VectorSet) -> VectorWriter:
        return VectorWriter(self._catalog, vector_set)

    def has_files(self, files: Collection[str]) -> bool:
        return self._catalog.live_files().issuperset(files)

    def add_approximation(self, file: str, shard_sizes: dict[str, int]) -> None:
        """It replaces every approximate index that covers one of these shards."""
        self._catalog.drop_approximations(lambda _, shards: bool(shards.keys() & shard_sizes))
        kept = self._catalog.approximations()
        self._catalog.set_setting("approximations", kept | {file: shard_sizes})

    def purge(self) -> None:
        """Leave no trace of any document that was deleted or replaced."""
        self.segments.purge()
        for vector_set in self.vector_sets():
            self.vectors(vector_set).purge()
        self.labels.purge()
        erase_afterwards(self._catalog)

    def compact(self) -> None:
        """Rewrite every block, segment and shard that is not full."""
        self._blocks.join_small_blocks()
        self.segments.compact()
        for vector_set in self.vector_sets():
            self.vectors(vector_set).merge_shards(thoroughly=True)
        erase_afterwards(self._catalog)

    def finish(self) -> None:
        GradeTables(self._catalog).record_checksums()
        changes = self.changes
        if self.segments.is_stale or changes.added or changes.updated or changes.removed:
            self.segments.finish()
            self._catalog.set_setting("next_number", len(self._met))

    def _on_new(self, numbers: range, fields: Fields, outlines: Sequence[str | None]) -> None:
        self.segments.add(numbers, fields.texts, outlines)
        self.segments.summary.add(numbers, fields.ids.data)

    def _on_dropped(self, numbers: Collection[int]) -> None:
        self.segments.summary.remove(numbers)

    def _on_new_outline(self, number: int) -> None:
        self.segments.index_again(number)


@contextmanager
def open_writer(
    folder: Path, create: bool = False, patient: bool = False, seconds: float = LOCK_SECONDS
) -> Iterator[Writer]:
    """The arguments are those of `transaction`."""
    with transaction(folder, create, patient, seconds) as catalog, writer_on(catalog) as writer:
        # The commit would drop the checksum, which is how a search notices the loss.
        check_none_is_lost(catalog, catalog.column("SELECT file FROM checksums"))
        yield writer
    if writer.changes.removed or writer.changes.updated:
        with suppress(OSError):  # The commit stands, and `delete` has said what it cannot erase.
            forget_deleted(folder)


@contextmanager
def writer_on(catalog: Catalog) -> Iterator[Writer]:
    """For a repair, which also uses the transaction's catalogue directly."""
    with closing(SegmentBuilder()) as builder:
        yield (writer := Writer(catalog, builder))
        writer.finish()
