"""`train qa`: the start and the end of an answer, or [CLS] for none."""

from dataclasses import replace
from typing import Self

import numpy as np

from searchlab.errors import UsageError
from searchlab.ingest.example_forms import Example
from searchlab.tasks.answerer import Answerer, AnswerWindow
from searchlab.tasks.measures import answer_scores
from searchlab.training import heads
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.labelled_data import read_labelled
from searchlab.training.objectives.head_losses import SpanLoss
from searchlab.training.train_request import TrainRequest

_NEVER = 1e9  # a threshold that no score reaches


class QaOptions(heads.HeadOptions):
    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        return replace(super().defaults(request), batch_tokens=2048, epochs=2, validations=3)


def plan(context: TrainingContext, options: heads.HeadOptions) -> TrainingPlan:
    data = read_labelled(context, "qa")
    task = heads.new_task(Answerer, context, options, data, ["start", "end"])
    groups = task.windows([example.texts for example in data.training])
    windows = [
        (window, example)
        for example, group in zip(data.training, groups, strict=True)
        for window in group
    ]
    if not windows:
        raise UsageError("Every question or context is blank.")
    ends = np.array([_ends(window, example) for window, example in windows])
    abstains = not all(example.targets for example in data.training)

    def error() -> float:
        f1, task.threshold = _best_threshold(task, data.validation, abstains)
        return 1 - f1

    def fit_threshold() -> None:
        """The threshold must be that of the weights that were kept."""
        if abstains:
            error()

    inputs, measure = [window.rows for window, _ in windows], "validation error (1 - F1)"
    stage = heads.head_stage(
        context, options, SpanLoss(task.module), inputs, ends.__getitem__, error, measure
    )
    stages = heads.head_first(replace(stage, end=fit_threshold), options)
    return TrainingPlan(task.module, stages, task.save)


def _ends(window: AnswerWindow, example: Example) -> tuple[int, int]:
    """The answer's first and last token, or [CLS] if the window does not hold all of it."""
    starts, ends = window.spans.T
    start, end = example.start, example.start + len((example.targets or ("",))[0])
    if not example.targets or start < starts[0] or end > ends[-1]:
        return 0, 0
    first, last = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end) - 1
    return window.first + int(first), window.first + int(max(first, last))


def _best_threshold(
    task: Answerer, examples: list[Example], abstains: bool
) -> tuple[float, float | None]:
    """The best mean F1, and the score below which to abstain for it."""
    rows = []
    for example, span in zip(examples, task.best_spans([e.texts for e in examples]), strict=True):
        answer = example.texts[1][span.start : span.end] if span else ""
        answering, silent = (answer_scores(text, example.targets or ())[1] for text in (answer, ""))
        rows.append((span.score if span else -_NEVER, answering, silent))
    scores, answering_f1, silent_f1 = np.array(sorted(rows, reverse=True)).T
    # The F1 of answering the first n questions, for n from 0.
    means = (silent_f1.sum() + np.cumsum([0, *(answering_f1 - silent_f1)])) / len(rows)
    if not abstains:
        return float(means[-1]), None
    best, bounds = int(means.argmax()), [scores[0] + 2, *scores, scores[-1] - 2]
    return float(means[best]), float(bounds[best] + bounds[best + 1]) / 2
