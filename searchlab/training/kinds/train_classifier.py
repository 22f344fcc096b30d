"""`train classifier`."""

import numpy as np
from scipy.special import log_softmax

from searchlab.tasks.classifier import Classifier
from searchlab.tasks.task import warn_of_cut
from searchlab.training import heads
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.labelled_data import LabelledData, read_labelled
from searchlab.training.hyperparameters import EpochOptions
from searchlab.training.objectives.head_losses import LabelLoss
from searchlab.training.stage import Stage

# Small beside one example's error, so that the loss only decides between equal errors.
_LOSS_SHARE = 1e-4


def plan(context: TrainingContext, options: heads.HeadOptions) -> TrainingPlan:
    data = read_labelled(context, "classifier")
    task = heads.new_task(Classifier, context, options, data)
    stages = heads.head_first(classification(context, options, task, data), options)
    return TrainingPlan(task.module, stages, task.save)


def classification(
    context: TrainingContext, options: EpochOptions, task: Classifier, data: LabelledData
) -> Stage:
    numbers = {label: number for number, label in enumerate(task.labels)}
    labels, true = (
        np.array([numbers[label] for example in part for label in example.targets or ()])
        for part in (data.training, data.validation)
    )
    framed = [task.input_builder.text(example.texts) for example in data.training]
    warn_of_cut(sum(cut for _, cut in framed), task.input_builder.max_tokens)
    validation = [task.input_builder.text(example.texts)[0] for example in data.validation]

    def error() -> float:
        log_chances = log_softmax(np.array(task.logits(validation)), -1)
        loss = -log_chances[np.arange(len(true)), true].mean()
        return float(np.mean(log_chances.argmax(-1) != true) + _LOSS_SHARE * loss)

    inputs, objective = [rows for rows, _ in framed], LabelLoss(task.module)
    return heads.head_stage(
        context, options, objective, inputs, labels.__getitem__, error, "validation error"
    )
