"""Write to an index that is a folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from searchlab.store.annotations import LabelTable
from searchlab.store.catalog import explained, has_catalog, open_to_read
from searchlab.store.index_store import IndexStore
from searchlab.store.source_tables import SourceTables
from searchlab.store.transaction import LOCK_SECONDS
from searchlab.store.vector_sets import list_sets
from searchlab.store.writer import Writer, open_writer


class FolderStore(IndexStore):
    def exists(self) -> bool:
        return has_catalog(self.folder)

    def has_vectors_or_labels(self) -> bool:
        with explained(self.folder), closing(open_to_read(self.folder)) as catalog:
            return bool(list_sets(catalog) or LabelTable(catalog).annotators)

    @contextmanager
    def sources(self) -> Iterator[SourceTables]:
        with explained(self.folder), closing(open_to_read(self.folder)) as catalog:
            yield SourceTables(catalog)

    def writer(
        self, create: bool = False, seconds: float = LOCK_SECONDS
    ) -> AbstractContextManager[Writer]:
        return open_writer(self.folder, create, seconds=seconds)

    def set_default_ranker(self, spec: str | None) -> None:
        with self.writer() as writer:
            writer.set_default_ranker(spec)

    def compact(self) -> None:
        with self.writer() as writer:
            writer.compact()
