"""A stage: one objective, as the trainer sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from torch import nn

from searchlab.training.batch_splitter import BatchSplitter, WeightedBatches
from searchlab.training.data.samplers import Sampler, TrainingBatch


@dataclass(frozen=True)
class Stage:
    name: str
    objective: nn.Module  # called with a batch's inputs, it gives the loss
    batch: Callable[[int], TrainingBatch]
    validate: Callable[[], float]  # on data that is kept aside; lower is better
    share: float = 1.0  # of the budget
    # By a parameter's name, the multiple of the learning rate that it gets; 0 freezes it.
    lr_scale: Callable[[str], float] = lambda name: 1.0
    # It runs before the first step, and not again on resuming. It is given the stage's seconds.
    begin: Callable[[float], None] = lambda seconds: None
    end: Callable[[], object] = lambda: None
    max_steps: int | None = None  # Under a budget of minutes, the stage ends here at the latest.
    check_steps: int = 0  # It is also validated every so many steps.
    # Under a budget of minutes, it ends after so many checks with no gain, and leaves its time to
    # the later stages.
    patience: int = 0
    least_gain: float = 0.0  # Unless validation falls by this share, it keeps its first weights.
    measure: str = ""  # the name of what `validate` gives, if consecutive stages share it
    keeps_last: bool = False  # Keep the last weights, if too few examples validate to choose.


@dataclass(frozen=True)
class StageReport:
    name: str
    steps: int
    tokens: int
    seconds: float
    before: float  # the validation loss at the start
    best: float  # the validation loss of the weights that were kept


def mean_loss(objective: nn.Module, sampler: Sampler) -> Callable[[], float]:
    """The usual validation: the objective itself, on the sampler's first epoch each time."""
    splitter = BatchSplitter()

    def loss(parts: WeightedBatches) -> float:
        device = next(objective.parameters()).device
        return sum(weight * float(objective(*part.on(device))) for part, weight in parts)

    def validate() -> float:
        batches = [sampler(number) for number in range(sampler.size)]
        losses = [splitter.run(loss, [batch]) for batch in batches]
        return fmean(losses, [batch.tokens for batch in batches])

    return validate
