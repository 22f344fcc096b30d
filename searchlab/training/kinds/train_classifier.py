"""`train classifier`."""

import numpy as np
from scipy.special import log_softmax

from searchlab.tasks.classifier import Classifier
from searchlab.tasks.task import warn_of_cut
from searchlab.training import heads
from searchlab.training.labelled import Labelled, read_labelled
from searchlab.training.session import Plan, Session
from searchlab.training.stage import Stage
from searchlab.training.train_request import InEpochs

defaults = heads.defaults

# Small beside one example's error, so that the loss only decides between equal errors.
_LOSS_SHARE = 1e-4


def plan(session: Session, options: heads.Options) -> Plan:
    data = read_labelled(session, "classifier")
    labels = heads.labels_of(data, Classifier.kind, session.parent)
    task = heads.new_task(Classifier, session, options, data, labels)
    return Plan(task.module, heads.thawing(stage(session, options, task, data), options), task.save)


def stage(session: Session, options: InEpochs, task: Classifier, data: Labelled) -> Stage:
    numbers = {label: number for number, label in enumerate(task.labels)}
    labels, true = (
        np.array([numbers[label] for example in part for label in example.targets or ()])
        for part in (data.training, data.aside)
    )
    framed = [task.framer.text(example.texts) for example in data.training]
    warn_of_cut(sum(cut for _, cut in framed), task.framer.max_tokens)
    aside = [task.framer.text(example.texts)[0] for example in data.aside]

    def error() -> float:
        chances = log_softmax(np.array(task.logits(aside)), -1)
        loss = -chances[np.arange(len(true)), true].mean()
        return float(np.mean(chances.argmax(-1) != true) + _LOSS_SHARE * loss)

    inputs, objective = [rows for rows, _ in framed], heads.LabelLoss(task.module)
    return heads.head_stage(
        session, options, objective, inputs, labels.__getitem__, error, "validation error"
    )
