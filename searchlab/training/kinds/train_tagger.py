"""`train tagger`."""

import logging
from dataclasses import replace
from typing import Self

import numpy as np

from searchlab.arrays import Longs
from searchlab.encoders.passages import pad
from searchlab.tasks.generators import Decoding
from searchlab.tasks.measures import marks_slots
from searchlab.tasks.tagger import Tagger
from searchlab.training import heads
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.labelled_data import read_labelled
from searchlab.training.objectives.head_losses import IGNORED, LabelLoss
from searchlab.training.train_request import TrainRequest

log = logging.getLogger(__name__)


class TaggerOptions(heads.HeadOptions):
    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        """BERT has many tags to learn from nothing, so it needs a higher rate than for a label."""
        usual = super().defaults(request)
        return replace(usual, rate=3 * usual.rate) if usual.rate < cls.rate else usual


def plan(context: TrainingContext, options: heads.HeadOptions) -> TrainingPlan:
    data = read_labelled(context, "tagger")
    task = heads.new_task(Tagger, context, options, data)
    numbers = {label: number for number, label in enumerate(task.labels)}
    inputs, tags = [], []
    for example in data.training:
        given = iter(example.targets or ())
        for rows, firsts in task.input_builder.sentences(example.texts):
            inputs.append(rows)
            tags.append(np.full(len(rows), IGNORED))
            tags[-1][firsts] = [numbers[next(given)] for _ in firsts]

    def targets(chosen: list[int]) -> Longs:
        padded, mask = pad([tags[number] for number in chosen])
        return np.where(mask, padded, IGNORED)

    if all(map(str.isdigit, task.labels)):
        log.warning("The tags are numbers; for slots and their F1, name them as in BIO.")
    has_slots = marks_slots(tag for example in data.validation for tag in example.targets or ())

    def error() -> float:
        return 1 - task.score(data.validation, Decoding())["f1" if has_slots else "accuracy"]

    objective, measure = LabelLoss(task.module), "validation error" + " (1 - F1)" * has_slots
    stage = heads.head_stage(context, options, objective, inputs, targets, error, measure)
    return TrainingPlan(task.module, heads.head_first(stage, options), task.save)
