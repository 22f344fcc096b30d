"""Read an index with its models on a chosen device."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from searchlab.devices import names_a_card, search_device, searching_on
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class DeviceReader(SnapshotReader):
    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder)
        self.device = checked_device(device)

    def __reduce__(self) -> tuple[type["DeviceReader"], tuple[Path, str]]:
        """A copy, or one sent to another process, opens the files for itself."""
        return DeviceReader, (self.folder, self.device)

    def run(
        self, job: Callable[[Snapshot, *Arguments], Result], snapshot: Snapshot, *given: *Arguments
    ) -> Result:
        if self.device == search_device():
            return job(snapshot, *given)
        with searching_on(self.device):
            return job(snapshot, *given)


def checked_device(device: str) -> str:
    """A card that cannot run is refused before any work, and whatever the ranker."""
    if names_a_card(device):
        from searchlab.encoders.cards import usable_cards  # It imports torch.

        usable_cards(device)
    return device
