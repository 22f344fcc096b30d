"""What gives each job a snapshot of an index."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Generic, TypeVar, TypeVarTuple

from searchlab.devices import search_device, searching_on
from searchlab.store.grades import GradeTables
from searchlab.store.snapshot import Snapshot

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
Kind = TypeVar("Kind", bound=Snapshot, covariant=True)
Given = TypeVar("Given", bound=Snapshot)


class SnapshotReader(ABC, Generic[Kind]):
    """Any number of threads may share one. A job may be run again, so it must change nothing."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        """The jobs' models run on `device`, or else on that of the caller's context."""
        self.folder = folder
        self._device = device

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, or one sent to another process, opens the index for itself."""
        return type(self), (self.folder, self._device)

    @property
    def device(self) -> str:
        return self._device or search_device()

    @abstractmethod
    def require_index(self) -> None:
        """Fail if there is no index to read."""

    @abstractmethod
    def read(self, job: Callable[[Kind, *Arguments], Result], *given: *Arguments) -> Result:
        """Run a job on the latest snapshot."""

    @abstractmethod
    def grade_transaction(self) -> AbstractContextManager[GradeTables]:
        """Change the queries and grades, all or none. That makes no commit."""

    @abstractmethod
    def is_public(self) -> bool:
        """Whether every local user could read the index. Raises OSError if it cannot tell."""

    def read_optimistically(
        self, job: Callable[[Kind, *Arguments], Result], *given: *Arguments
    ) -> Result:
        """For a short job, which is cheaper to repeat than to guard against writers."""
        return self.read(job, *given)

    def run(
        self, job: Callable[[Given, *Arguments], Result], snapshot: Given, *given: *Arguments
    ) -> Result:
        if self._device is None or self._device == search_device():
            return job(snapshot, *given)
        with searching_on(self._device):
            return job(snapshot, *given)
