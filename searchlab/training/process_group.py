"""The processes that train together: this one alone, or those that torchrun started."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from searchlab.encoders.hardware import choose_device
from searchlab.errors import SearchlabError

# The others wait while the leader reads and tokenises the data.
_TIMEOUT = timedelta(hours=12)


@dataclass(frozen=True)
class ProcessGroup:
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

    def average(self, tensors: Sequence[Tensor]) -> None:
        """In place, so that it needs no memory."""
        if self.size > 1:
            sums = [distributed.all_reduce(t.div_(self.size), async_op=True) for t in tensors]
            for pending in sums:
                pending.wait()

    def from_leader(self, value: float) -> float:
        """The leader's value, so that all processes take the same decision."""
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        self.broadcast([shared])
        return shared.item()

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the leader's values."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor.detach(), 0)

    def on_leader(self, work: Callable[[], object]) -> None:
        """Only the leader does the work. The others wait for it, and fail if it fails."""
        failed = True
        try:
            if self.is_leader:
                work()
            failed = False
        finally:
            leader_failed = self.from_leader(failed)
        if leader_failed:
            raise SearchlabError("The first process of this run has failed.")


@contextmanager
def join_processes(device_name: str) -> Iterator[ProcessGroup]:
    device, size = choose_device(device_name), int(os.environ.get("WORLD_SIZE", "1"))
    if size == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    try:
        yield ProcessGroup(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
