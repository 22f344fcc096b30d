"""The processes that train together: this one alone, or those that torchrun started."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from searchlab.encoders.hardware import choose_device
from searchlab.errors import SearchlabError

# The others wait while the leader reads and tokenises the data.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def mean(self, value: Tensor) -> float:
        if self.size > 1:
            distributed.all_reduce(value)
        return value.item() / self.size

    def leaders(self, value: float) -> float:
        """So that all take the same decision."""
        own = torch.tensor(
            value if self.is_leader else 0.0, dtype=torch.float64, device=self.device
        )
        return self.mean(own) * self.size

    def share(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the leader's values."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor.detach(), 0)

    def by_leader(self, work: Callable[[], object]) -> None:
        """The others go on once it is done, and fail if it does."""
        failed = True
        try:
            if self.is_leader:
                work()
            failed = False
        finally:
            leader_failed = self.leaders(failed)
        if leader_failed:
            raise SearchlabError("The first process of this run has failed.")


def is_follower() -> bool:
    return os.environ.get("RANK", "0") != "0"


@contextmanager
def join_team(device_name: str) -> Iterator[Team]:
    device, size = choose_device(device_name), int(os.environ.get("WORLD_SIZE", "1"))
    if size == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield Team(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
