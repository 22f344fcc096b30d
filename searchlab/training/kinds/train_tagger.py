"""`train tagger`."""

import logging
from dataclasses import replace

import numpy as np

from searchlab.arrays import Longs
from searchlab.encoders.passages import pad
from searchlab.tasks.decoding_options import Decoding
from searchlab.tasks.measures import marks_slots
from searchlab.tasks.tagger import Tagger
from searchlab.training import heads
from searchlab.training.labelled import read_labelled
from searchlab.training.session import Plan, Session
from searchlab.training.train_request import Job

log = logging.getLogger(__name__)


def defaults(job: Job) -> heads.Options:
    """There are many tags to learn from nothing, so BERT needs a higher rate than for a label."""
    usual = heads.defaults(job)
    return replace(usual, rate=3 * usual.rate) if usual.rate < heads.Options.rate else usual


def plan(session: Session, options: heads.Options) -> Plan:
    data = read_labelled(session, "tagger")
    labels = heads.labels_of(data, Tagger.kind, session.parent)
    task = heads.new_task(Tagger, session, options, data, labels)
    numbers = {label: number for number, label in enumerate(task.labels)}
    inputs, tags = [], []
    for example in data.training:
        own = iter(example.targets or ())
        for rows, firsts in task.framer.sentences(example.texts):
            inputs.append(rows)
            tags.append(np.full(len(rows), heads.IGNORED))
            tags[-1][firsts] = [numbers[next(own)] for _ in firsts]

    def targets(chosen: list[int]) -> Longs:
        padded, mask = pad([tags[number] for number in chosen])
        return np.where(mask, padded, heads.IGNORED)

    if all(map(str.isdigit, task.labels)):
        log.warning("The tags are numbers; for slots and their F1, name them as in BIO.")
    has_slots = marks_slots(tag for example in data.aside for tag in example.targets or ())

    def error() -> float:
        return 1 - task.score(data.aside, Decoding())["f1" if has_slots else "accuracy"]

    objective, measure = heads.LabelLoss(task.module), "validation error" + " (1 - F1)" * has_slots
    stage = heads.head_stage(session, options, objective, inputs, targets, error, measure)
    return Plan(task.module, heads.thawing(stage, options), task.save)
