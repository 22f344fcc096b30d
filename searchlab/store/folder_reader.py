"""Give each job a snapshot of a folder's latest commit."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from searchlab.errors import is_callers
from searchlab.store.access import is_public
from searchlab.store.catalog import CATALOG, Catalog, explained, open_to_read
from searchlab.store.file_watch import FileWatch
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.grades import GradeTables
from searchlab.store.snapshot_reader import SnapshotReader
from searchlab.store.unlocked_catalog import UnlockedCatalog, open_unlocked

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_KEPT_CONNECTIONS = 8


class _Kept:
    """A connection, and a snapshot on it. Dropping it closes the connection."""

    def __init__(
        self, catalog: UnlockedCatalog, snapshot_of: Callable[[Catalog], FolderSnapshot]
    ) -> None:
        self.catalog = catalog
        self.snapshot = snapshot_of(catalog)
        # A watch misses that the folder was replaced. This connection does not outlast that.
        self.watch = FileWatch(self.snapshot)

    def __del__(self) -> None:
        self.catalog.close()  # It refers to itself, so it would wait for the garbage collector.


class FolderReader(SnapshotReader[FolderSnapshot]):
    """Between jobs it holds no lock."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        super().__init__(folder, device)
        self._latest: FolderSnapshot | None = None
        self._idle: deque[_Kept] = deque(maxlen=_KEPT_CONNECTIONS)

    def require_index(self) -> None:
        """It loads nothing."""
        with explained(self.folder):
            open_to_read(self.folder).close()

    def grade_transaction(self) -> AbstractContextManager[GradeTables]:
        from searchlab.store.transaction import grade_transaction  # A search never needs it.

        return grade_transaction(self.folder)

    def is_public(self) -> bool:
        return is_public(self.folder / CATALOG)

    def read(
        self, job: Callable[[FolderSnapshot, *Arguments], Result], *given: *Arguments
    ) -> Result:
        """Run a job in a transaction, so that it keeps its commit however long it takes.

        If a writer removes a file before the job opens it, the job runs on the next commit.
        """
        failed_at = None
        with explained(self.folder):
            while True:
                with closing(open_to_read(self.folder)) as catalog:
                    catalog.execute("BEGIN")
                    try:
                        return self.run(job, self._snapshot_of(catalog), *given)
                    except FileNotFoundError as error:
                        if failed_at == (name := catalog.setting("commit")) or is_callers(error):
                            raise
                        failed_at = name

    def read_optimistically(
        self, job: Callable[[FolderSnapshot, *Arguments], Result], *given: *Arguments
    ) -> Result:
        """For a short job that changes nothing, since a transaction costs more than a search.

        The job runs on a kept connection with no lock. If a writer gets in its way, whatever it
        returned or raised is thrown away, and it runs in a transaction after all.
        """
        if kept := self._take_idle() or self._open_unlocked():
            try:
                kept.catalog.has_read = False
                result = self.run(job, kept.snapshot, *given)
                if kept.catalog.has_read:  # A search for ids does not, so no writer can spoil it.
                    kept.catalog.confirm_reads()
            except Exception:
                if kept.catalog.is_latest():
                    with explained(self.folder):
                        raise
            else:
                self._idle.append(kept)
                return result
        return self.read(job, *given)

    def _take_idle(self) -> _Kept | None:
        try:
            kept = self._idle.pop()
        except IndexError:
            return None
        if kept.catalog.is_latest() and kept.watch.is_intact():
            return kept
        self._idle.clear()
        return None

    def _open_unlocked(self) -> _Kept | None:
        with suppress(Exception):  # If a writer was not the cause, `read` will meet it again.
            if catalog := open_unlocked(self.folder):
                return _Kept(catalog, self._snapshot_of)
        return None

    def _snapshot_of(self, catalog: Catalog) -> FolderSnapshot:
        latest = self._latest
        if latest and latest.commit_name == catalog.setting("commit") and latest.is_intact():
            snapshot = latest.through(catalog)
        else:
            self._idle.clear()  # They would keep replaced files on the disk.
            snapshot = FolderSnapshot(catalog, latest)
        catalog.confirm_reads()
        self._latest = snapshot
        return snapshot
