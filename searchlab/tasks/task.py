"""What every model that predicts has in common, and what its folder says of it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor, nn

from searchlab.arrays import Array
from searchlab.encoders.token_batches import BatchRunner
from searchlab.ingest.example_forms import Example
from searchlab.ingest.examples import Fields
from searchlab.messages import plural
from searchlab.models.architectures import TASK_KEY
from searchlab.tasks.generators import Decoding

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Prediction = dict[str, Any]
Metrics = dict[str, float]


@dataclass(frozen=True)
class TaskFolder:
    name: str
    path: Path
    config: dict[str, Any]

    @property
    def recorded(self) -> dict[str, Any]:
        """What searchlab recorded of the task. A published model has nothing."""
        return dict(self.config.get(TASK_KEY, {}))


class Task(ABC):
    kind: ClassVar[str]
    generates: ClassVar[bool] = False  # text, so that it has a use for `Decoding`
    module: nn.Module
    fields = Fields()  # that it was trained on

    @classmethod
    @abstractmethod
    def load(cls, folder: TaskFolder) -> Self: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]: ...

    @abstractmethod
    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics: ...

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    def on_device(self, arrays: Iterable[Array]) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    def description(self, **more: Any) -> dict[str, Any]:
        return {TASK_KEY: {"kind": self.kind, "fields": self.fields, **more}}

    def in_batches(
        self,
        run: Callable[[list[Array]], Sequence[Result]],
        inputs: Sequence[Array],
        threads: int | None = None,
    ) -> list[Result]:
        return self._runner.run(torch.no_grad()(run), inputs, threads)

    @cached_property
    def _runner(self) -> BatchRunner:
        return BatchRunner(self.device)


def warn_of_cut(count: int, limit: int) -> None:
    if count:
        log.warning("The model read only %d tokens of %s.", limit, plural(count, "longer input"))
