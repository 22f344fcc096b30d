"""What a user asks of `train`."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.hub import fetch_model
from searchlab.errors import UsageError

SIZES = ("tiny", "small", "base")
DEFAULT_MINUTES = 5.0
_ARCH_IS_THE_NETWORK = ("retriever", "translator", "autoencoder")  # For others, it is the head.


@dataclass(frozen=True)
class TrainRequest:
    """Stored in the model's folder. Only an equal request resumes an unfinished run."""

    kind: str
    data: tuple[str, ...]
    arch: str | None = None
    size: str | None = None
    parent: str | None = None  # the model to start from
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
    dev: str | None = None
    source_fields: tuple[str, ...] | None = None
    target_field: str | None = None
    queries: str | None = None
    qrels: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def parent_checkpoint(self) -> Checkpoint | None:
        return read_checkpoint(self.parent, fetch_model(self.parent)) if self.parent else None

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise UsageError("Give `minutes=...` or `steps=...`, not both.")
        if not (self.minutes is None or 0 < self.minutes < math.inf) or (self.steps or 0) < 0:
            raise UsageError("`minutes=...` must be above 0, and `steps=...` at least 0.")
        if not 0 <= self.seed < 1 << 63:
            raise UsageError("`seed=...` must be a whole number from 0 up.")
        if self.size not in (None, *SIZES):
            raise UsageError(f"There is no size '{self.size}', only {', '.join(SIZES)}.")
        if self.parent and (self.size or (self.arch and self.kind in _ARCH_IS_THE_NETWORK)):
            raise UsageError("The model of `start_from=...` has its own `arch=...` and `size=...`.")
        if (self.queries is None) != (self.qrels is None):
            raise UsageError("`queries=...` and `qrels=...` go together.")
        if self.queries and self.dev:
            raise UsageError(
                "With `queries=...`, a tenth of them validates, and `dev=...` has no use."
            )
