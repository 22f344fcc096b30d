"""Write to an index on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.writing.creation import Layout, created
from searchlab.cluster.writing.erasure import erasing
from searchlab.cluster.writing.ledger import Ledger
from searchlab.cluster.writing.ledger_tables import LedgerSources
from searchlab.cluster.writing.upload import Upload, open_norms
from searchlab.cluster.writing.write_lock import (
    WriteLock,
    has_index,
    own_settings,
    writable_settings,
    write_lock,
)
from searchlab.cluster.writing.writer import ClusterWriter, no_images
from searchlab.ingest.formats import IMAGE_FORMATS
from searchlab.progress import Progress
from searchlab.store.catalog import Catalog, explained
from searchlab.store.index_store import IndexStore
from searchlab.store.location import index_name
from searchlab.store.schema import create_catalog
from searchlab.store.transaction import LOCK_SECONDS
from searchlab.store.vector_cache import forget_deleted


class ClusterStore(IndexStore):
    def __init__(self, folder: Path, layout: Layout, progress: Progress) -> None:
        super().__init__(folder)
        self._connection = Connection(parse_address(index_name(folder)))
        self._layout, self._progress = layout, progress

    def exists(self) -> bool:
        return has_index(self._connection)

    def has_vectors_or_labels(self) -> bool:
        return bool(own_settings(self._connection).vector_sets)

    @contextmanager
    def sources(self) -> Iterator[LedgerSources]:
        writable_settings(self._connection)
        yield LedgerSources(Ledger(self._connection))

    @contextmanager
    def writer(
        self, create: bool = False, seconds: float = LOCK_SECONDS
    ) -> Iterator[ClusterWriter]:
        """A new index is created only after the block, so that bad input leaves nothing."""
        connection, layout, lock = self._connection, self._layout, None
        with ExitStack() as stack:
            if create and not self.exists():
                Ledger(connection).index_id()  # It refuses a stranger's, before any work.
            else:
                lock = stack.enter_context(self._locked(seconds))
                layout.check_shards(connection)
            catalog = stack.enter_context(_scratch_catalog(self.folder))
            yield (writer := ClusterWriter(catalog, connection, lock.settings if lock else None))
            if len(writer.sources.documents_in(IMAGE_FORMATS)):
                raise no_images(self.folder)
            if lock:
                layout.apply_replicas(lock)
            else:
                settings = replace(writer.settings, analyzer=writer.analyzer)
                lock = stack.enter_context(created(connection, settings, layout, seconds))
            if writer.must_erase:
                stack.enter_context(erasing(lock))
            if writer.changes.removed or writer.changes.updated:
                stack.callback(forget_deleted, self.folder)
            Upload(writer, lock, self._progress).run()

    def set_default_ranker(self, spec: str | None) -> None:
        with write_lock(self._connection) as lock:
            lock.commit(default_ranker=spec)

    def compact(self) -> None:
        with self._locked(LOCK_SECONDS) as lock, erasing(lock):
            open_norms(lock, self._progress).settle(compact=True)
            lock.commit()

    @contextmanager
    def _locked(self, seconds: float) -> Iterator[WriteLock]:
        """Searches then see all that a killed writer had sent."""
        with write_lock(self._connection, seconds) as lock:
            lock.connection.request("POST", "_refresh")
            lock.ledger.refresh()
            yield lock


@contextmanager
def _scratch_catalog(folder: Path) -> Iterator[Catalog]:
    """Its file loses its name before it has any text, so not even a killed process leaves any."""
    with explained(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        path = folder / f"{uuid4().hex}.scratch"
        try:
            with closing(create_catalog(folder, path)) as catalog:
                path.unlink()
                yield catalog
        except BaseException:
            with suppress(OSError):  # It stays if it has grades or a cache.
                folder.rmdir()
            raise
