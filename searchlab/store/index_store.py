"""What the jobs that write may ask of an index, whether that is a folder or lies on a cluster."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.store.document_writer import DocumentWriter
from searchlab.store.source_tables import SourceRecords
from searchlab.store.transaction import LOCK_SECONDS


class IndexWriter(DocumentWriter, ABC):
    """Nothing that it does takes effect before its block has ended without an error."""

    @property
    @abstractmethod
    def analyzer(self) -> Analyzer: ...

    @abstractmethod
    def use_analyzer(self, analyzer: Analyzer) -> None:
        """Call it before any document is put."""

    @abstractmethod
    def purge(self) -> None:
        """Erase the documents that were deleted or replaced."""


class IndexStore(ABC):
    def __init__(self, folder: Path) -> None:
        """For an index on a cluster, `folder` is its local one."""
        self.folder = folder

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def has_vectors_or_labels(self) -> bool:
        """It spares a small update the opening of a snapshot."""

    @abstractmethod
    def sources(self) -> AbstractContextManager[SourceRecords]:
        """It takes no lock."""

    @abstractmethod
    def writer(
        self, create: bool = False, seconds: float = LOCK_SECONDS
    ) -> AbstractContextManager[IndexWriter]:
        """It waits so many seconds for another writer, or for good if they are negative."""

    @abstractmethod
    def set_default_ranker(self, spec: str | None) -> None: ...

    @abstractmethod
    def compact(self) -> None: ...
