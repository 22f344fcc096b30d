"""Read an index with its models on a chosen device."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from searchlab.devices import names_a_card, searching_on
from searchlab.store.snapshot import Snapshot, SnapshotReader

Result = TypeVar("Result")


class DeviceReader(SnapshotReader):
    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder)
        self.device = checked_device(device)

    def read(self, job: Callable[[Snapshot], Result]) -> Result:
        with searching_on(self.device):
            return super().read(job)


def checked_device(device: str) -> str:
    """A card that cannot run is refused before any work, and whatever the ranker."""
    if names_a_card(device):
        from searchlab.encoders.cards import usable_cards  # It imports torch.

        usable_cards(device)
    return device
