"""What a user asks of `train`, and the settings that `--set` can change. Needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, TypeVar

from searchlab.errors import UsageError

SIZES = ("tiny", "small", "base")
DEFAULT_MINUTES = 5.0
_KEEP_THEIR_ARCH = ("retriever", "translator", "autoencoder")

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Job:
    """Two jobs that are equal may continue each other's work."""

    kind: str
    data: tuple[str, ...]
    arch: str | None = None
    size: str | None = None
    parent: str | None = None  # --from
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

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise UsageError("Give --minutes or --steps, not both.")
        if not (self.minutes is None or 0 < self.minutes < math.inf) or (self.steps or 0) < 0:
            raise UsageError("--minutes must be above 0, and --steps at least 0.")
        if not 0 <= self.seed < 1 << 63:
            raise UsageError("--seed must be a whole number from 0 up.")
        if self.size not in (None, *SIZES):
            raise UsageError(f"There is no size '{self.size}', only {', '.join(SIZES)}.")
        if self.parent and (self.size or (self.arch and self.kind in _KEEP_THEIR_ARCH)):
            raise UsageError("The model of --from has its own --arch and --size.")
        if (self.queries is None) != (self.qrels is None):
            raise UsageError("--queries and --qrels go together.")
        if self.queries and self.dev:
            raise UsageError("With --queries, a tenth of them validates, and --dev has no use.")


def setting(default: Any, least: float = 0, most: float = math.inf, among: Any = ()) -> Any:
    """A field with a range, or with choices."""
    return field(default=default, metadata={"range": (least, most), "among": among})


@dataclass(frozen=True)
class Optimising:
    """The trainer's own settings, to which each kind adds."""

    rate: float = setting(1e-3)  # at its peak
    warmup: float = setting(0.06, most=1)  # as a share of each stage
    floor: float = setting(0.0, most=1)  # the share of the peak at which the rate starts and ends
    weight_decay: float = setting(0.01)
    clip: float = setting(1.0, least=1e-6)
    accumulate: int = setting(1, least=1)  # batches to a step
    batch_tokens: int = setting(4096, least=16)
    validations: int = setting(6, least=1)  # in each stage
    precision: str = setting("auto", among=("auto", "fp32", "bf16"))


@dataclass(frozen=True)
class InEpochs(Optimising):
    """Small data is used up long before the budget is."""

    epochs: float = setting(10.0)  # at most, unless --steps is given; 0 is no limit

    def most_steps(self, batches: int, least: int = 100) -> int | None:
        """A few dozen examples need more steps than their epochs come to, hence the `least`."""
        steps = max(self.epochs * batches / self.accumulate, least)
        return math.ceil(steps) if self.epochs else None


def apply_settings(defaults: Settings, given: Mapping[str, Any]) -> Settings:
    """Change those fields of a dataclass that are given, as text or as values."""
    known: Any = defaults
    changes = {own.name: _read(own, given[own.name]) for own in fields(known) if own.name in given}
    changed: Settings = replace(known, **changes)
    return changed


def check_names(given: Mapping[str, Any], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise UsageError(
            f"There is no setting '{unknown[0]}' here, only {', '.join(sorted(known))}."
        )


def _read(own: Field[Any], given: Any) -> Any:
    """By the field's declared type: a default of 1 does not make a share a whole number."""
    name, rules, text = own.name, own.metadata, str(given)
    choices = ("false", "true") if own.type is bool else rules.get("among")
    if choices and text.lower() not in choices:
        raise UsageError(f"The setting {name} takes {' or '.join(choices)}, not {text!r}.")
    if choices:
        return text.lower() == "true" if own.type is bool else text.lower()
    if own.type is str:
        return text
    least, most = rules.get("range", (0, math.inf))
    try:
        if least <= (value := (int if own.type is int else float)(text)) <= most and math.isfinite(
            value
        ):
            return value
    except ValueError:
        pass
    kind = "a whole number" if own.type is int else "a number"
    limit = f" to {most:g}" if most < math.inf else " up"
    raise UsageError(f"The setting {name} takes {kind} from {least:g}{limit}, not {text!r}.")
