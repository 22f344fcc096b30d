"""`train qa`: the start and the end of an answer, or [CLS] for none."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.errors import UsageError
from searchlab.ingest.example_forms import Example
from searchlab.models.task_heads import Headed
from searchlab.tasks.answerer import Answerer, Window
from searchlab.tasks.measures import answer_scores
from searchlab.training import heads
from searchlab.training.labelled import read_labelled
from searchlab.training.session import Plan, Session
from searchlab.training.train_request import Job

_NEVER = 1e9  # a threshold that no score reaches


class _SpanLoss(nn.Module):
    def __init__(self, model: Headed) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor, ends: Tensor) -> Tensor:
        """The softmax is over the places, once for each of the two `ends`."""
        logits = self.model(tokens, mask, segments).masked_fill(~mask[..., None], -torch.inf)
        return functional.cross_entropy(logits, ends)


def defaults(job: Job) -> heads.Options:
    return replace(heads.defaults(job), batch_tokens=2048, epochs=2, validations=3)


def plan(session: Session, options: heads.Options) -> Plan:
    data = read_labelled(session, "qa")
    task = heads.new_task(Answerer, session, options, data, ["start", "end"])
    groups = task.windows([example.texts for example in data.training])
    windows = [
        (window, example)
        for example, own in zip(data.training, groups, strict=True)
        for window in own
    ]
    if not windows:
        raise UsageError("Every question or context is blank.")
    ends = np.array([_ends(*own) for own in windows])
    abstains = not all(example.targets for example in data.training)

    def error() -> float:
        f1, task.threshold = _best_threshold(task, data.aside, abstains)
        return 1 - f1

    def settle() -> None:
        """The threshold must be that of the weights that were kept."""
        if abstains:
            error()

    inputs, measure = [window.rows for window, _ in windows], "validation error (1 - F1)"
    stage = heads.head_stage(
        session, options, _SpanLoss(task.module), inputs, ends.__getitem__, error, measure
    )
    return Plan(task.module, heads.thawing(replace(stage, end=settle), options), task.save)


def _ends(window: Window, example: Example) -> tuple[int, int]:
    """A window that does not hold the whole answer is taught to say so."""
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
        answering, silent = (answer_scores(own, example.targets or ())[1] for own in (answer, ""))
        rows.append((span.score if span else -_NEVER, answering, silent))
    scores, answering_f1, silent_f1 = np.array(sorted(rows, reverse=True)).T
    # The F1 of answering the first n questions, for n from 0.
    means = (silent_f1.sum() + np.cumsum([0, *(answering_f1 - silent_f1)])) / len(rows)
    if not abstains:
        return float(means[-1]), None
    best, bounds = int(means.argmax()), [scores[0] + 2, *scores, scores[-1] - 2]
    return float(means[best]), float(bounds[best] + bounds[best + 1]) / 2
