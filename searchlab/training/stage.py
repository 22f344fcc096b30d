"""A stage: one objective, as the trainer sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from torch import nn

from searchlab.training.sampler import Batch


@dataclass(frozen=True)
class Stage:
    name: str
    objective: nn.Module  # called with a batch's inputs, it gives the loss
    batch: Callable[[int], Batch]
    validate: Callable[[], float]  # on data that is kept aside; lower is better
    share: float = 1.0  # of the budget
    # By a parameter's name, the multiple of the learning rate that it gets; 0 freezes it.
    pace: Callable[[str], float] = lambda name: 1.0
    # Work that belongs to the stage, and is not repeated on resuming. It is told its seconds.
    begin: Callable[[float], None] = lambda seconds: None
    end: Callable[[], None] = lambda: None
    most_steps: int | None = None  # Under a budget of minutes, it ends at these if they come first.
    measure: str = ""  # what `validate` gives, if stages in a row share it
    keeps_last: bool = False  # and not the best weights, if too few examples validate to choose


@dataclass(frozen=True)
class StageReport:
    name: str
    steps: int
    tokens: int
    seconds: float
    before: float  # the validation loss
    best: float  # and that of the weights that were kept


def mean_loss(
    objective: nn.Module, batch: Callable[[int], Batch], count: int
) -> Callable[[], float]:
    """The usual validation: the objective itself, on the same batches each time."""

    def validate() -> float:
        device = next(objective.parameters()).device
        batches = [batch(number) for number in range(count)]
        losses = [objective(*own.on(device)).item() for own in batches]
        return fmean(losses, [own.tokens for own in batches])

    return validate
