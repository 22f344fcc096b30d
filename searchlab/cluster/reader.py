"""Give each job a snapshot of a cluster's index."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.description import Description, describe
from searchlab.cluster.foreign.foreign_snapshot import ForeignOptions, ForeignSnapshot
from searchlab.cluster.graded_documents import ClusterDocuments
from searchlab.cluster.native_snapshot import NativeSnapshot
from searchlab.cluster.snapshot import ClusterSnapshot, VanishedError
from searchlab.store.grade_file import grade_file_transaction
from searchlab.store.grades import GradeTables
from searchlab.store.location import index_name, needless_options
from searchlab.store.snapshot_reader import SnapshotReader

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_RETRIES = 3


class ClusterReader(SnapshotReader[ClusterSnapshot]):
    def __init__(
        self, folder: Path, device: str | None = None, foreign: ForeignOptions | None = None
    ) -> None:
        """`folder` is the index's local one, which is named by its address."""
        super().__init__(folder, device)
        self.connection = Connection(parse_address(index_name(folder)))
        self._description: Description | None = None
        self._foreign = foreign

    def __reduce__(self) -> tuple[object, ...]:
        return ClusterReader, (self.folder, self._device, self._foreign)

    def require_index(self) -> None:
        self._snapshot()

    def read(
        self, job: Callable[[ClusterSnapshot, *Arguments], Result], *given: *Arguments
    ) -> Result:
        """If a writer deletes a document under the job, it runs again."""
        for _ in range(_RETRIES):
            with suppress(VanishedError):
                return self.run(job, self._snapshot(), *given)
        return self.run(job, self._snapshot(), *given)

    def grade_transaction(self) -> AbstractContextManager[GradeTables]:
        return grade_file_transaction(self.folder, ClusterDocuments(self._snapshot()))

    def is_public(self) -> bool:
        """What needs no credentials, any local user could ask the cluster for."""
        return not self.connection.has_credentials

    def _snapshot(self) -> ClusterSnapshot:
        if not ((description := self._description) and description.is_fresh):
            description = self._description = describe(self.connection, description)
        if description.settings is None:
            given = self._foreign or ForeignOptions()
            return ForeignSnapshot(self.connection, description, self.folder, given)
        if self._foreign:
            raise needless_options(self.folder)
        return NativeSnapshot(self.connection, description, self.folder, description.settings)
