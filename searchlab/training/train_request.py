"""What a user asks of `train`, and the hyperparameters that the request's settings override."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

from searchlab.checkpoints import generator_tokenizers, word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import refuse_endpoint
from searchlab.errors import UsageError
from searchlab.tasks.generators import number_range

Settings = TypeVar("Settings")

SIZES = ("tiny", "small", "base")
DEFAULT_MINUTES = 5.0
_ARCH_IS_THE_NETWORK = ("retriever", "translator", "autoencoder")  # For others, it is the head.


@dataclass(frozen=True)
class TrainRequest:
    """Stored in the model's folder. To resume a run, it may differ only in its batches' size."""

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
        refuse_endpoint(self.parent)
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


def setting(
    default: Any, least: float = 0, most: float = math.inf, among: Collection[str] = ()
) -> Any:
    """A field with a range or with choices. A plain numeric field takes any number from 0 up."""
    return field(default=default, metadata={"range": (least, most), "among": among})


@dataclass(frozen=True)
class TrainerOptions:
    """The settings of the trainer itself, to which each kind adds."""

    fine_tuning: ClassVar[dict[str, Any]] = {}  # the defaults that differ with a parent model
    gpu_batch_scale: ClassVar[int] = 4  # A batch that suits a CPU leaves a GPU waiting for work.

    rate: float = 1e-3  # the learning rate, at its peak
    warmup: float = setting(0.06, most=1)  # as a share of each stage
    floor: float = setting(0.0, most=1)  # the share of the peak at which the rate starts and ends
    weight_decay: float = 0.01
    clip: float = setting(1.0, least=1e-6)
    accumulate: int = setting(1, least=1)  # batches to a step
    batch_tokens: int = setting(4096, least=16)
    validations: int = setting(6, least=1)  # in each stage
    precision: str = setting("auto", among=("auto", "fp32", "bf16"))

    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        return cls(**cls.fine_tuning) if request.parent else cls()

    def on_device(self, device_type: str, request: TrainRequest) -> Self:
        """A new model gets larger batches on a GPU. The trainer splits those that do not fit."""
        if device_type != "cuda" or request.parent or "batch_tokens" in request.settings:
            return self
        return replace(self, batch_tokens=self.gpu_batch_scale * self.batch_tokens)


@dataclass(frozen=True)
class EpochOptions(TrainerOptions):
    """For small data, on which training should stop long before its time is up."""

    gpu_batch_scale: ClassVar[int] = 1  # Larger batches would leave its epochs too few steps.

    epochs: float = 10.0  # at most, unless the request gives steps; 0 is no limit

    def max_steps(self, batches: int, least: int = 100) -> int | None:
        """A few dozen examples need more steps than their epochs come to, hence the `least`."""
        steps = max(self.epochs * batches / self.accumulate, least)
        return math.ceil(steps) if self.epochs else None


@dataclass(frozen=True)
class WordTableOptions(TrainerOptions):
    """For an encoder that may start from nothing."""

    tokenizer: str = setting("wordpiece", among=word_tokenizers.KINDS)
    vectors: str = ""  # a word2vec model, or a word2vec or GloVe file, that starts the word table
    freeze: bool = False  # the word table


@dataclass(frozen=True)
class GenerativeOptions(EpochOptions):
    """For every model that generates text."""

    rate: float = 2e-3
    warmup: float = setting(0.1, most=1)
    weight_decay: float = 0.1
    batch_tokens: int = setting(2048, least=16)
    epochs: float = 30.0
    tokenizer: str = setting("bytes", among=generator_tokenizers.KINDS)


def apply_settings(defaults: Settings, given: Mapping[str, Any]) -> Settings:
    """Change those fields of a dataclass that are given, as text or as values."""
    instance: Any = defaults
    changes = {f.name: _parse(f, str(given[f.name])) for f in fields(instance) if f.name in given}
    changed: Settings = replace(instance, **changes)
    return changed


def _parse(declared: Field[Any], text: str) -> object:
    """By the field's declared type: a default of 1 does not make a share a whole number."""
    if choices := ("false", "true") if declared.type is bool else declared.metadata.get("among"):
        if text.lower() in choices:
            return text.lower() == "true" if declared.type is bool else text.lower()
        expected = " or ".join(choices)
    elif declared.type is str:
        return text
    else:
        least, most = declared.metadata.get("range", (0, math.inf))
        with suppress(ValueError):
            value = int(text) if declared.type is int else float(text)
            if least <= value <= most and value < math.inf:
                return value
        expected = number_range(declared.type is int, least, most)
    raise UsageError(f"The setting {declared.name} takes {expected}, not {text!r}.")
