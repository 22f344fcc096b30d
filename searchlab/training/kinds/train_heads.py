"""`train classifier`, `tagger` and `qa`: an encoder's head learns from labelled examples."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor, nn
from torch.nn import functional

from searchlab.arrays import Array, Longs
from searchlab.encoders.passages import pad
from searchlab.errors import UsageError
from searchlab.ingest.example_forms import Example
from searchlab.tasks.answerer import Answerer, AnswerWindow
from searchlab.tasks.classifier import Classifier
from searchlab.tasks.encoder_task import EncoderTask, collate
from searchlab.tasks.generators import Decoding
from searchlab.tasks.measures import answer_scores, marks_slots
from searchlab.tasks.tagger import Tagger
from searchlab.tasks.task import warn_of_cut
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.labelled_data import LabelledData, read_labelled
from searchlab.training.data.samplers import Random, TrainingBatch, bucket_sampler
from searchlab.training.heads import HeadOptions, new_task
from searchlab.training.stage import Stage
from searchlab.training.train_request import EpochOptions, TrainRequest

log = logging.getLogger(__name__)

_IGNORED = -100  # a target that gives no loss
# Small beside one example's error, so that the loss only decides between equal errors.
_LOSS_SHARE = 1e-4
_NEVER = 1e9  # a threshold that no score reaches


class TaggerOptions(HeadOptions):
    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        """BERT has many tags to learn from nothing, so it needs a higher rate than for a label."""
        usual = super().defaults(request)
        return replace(usual, rate=3 * usual.rate) if usual.rate < cls.rate else usual


class QaOptions(HeadOptions):
    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        return replace(super().defaults(request), batch_tokens=2048, epochs=2, validations=3)


class _LabelLoss(nn.Module):
    """For one label of a text, or one of each token."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor, targets: Tensor) -> Tensor:
        logits = self.model(tokens, mask, segments).flatten(0, -2)
        return functional.cross_entropy(logits, targets.flatten(), ignore_index=_IGNORED)


class _SpanLoss(_LabelLoss):
    """The targets are an answer's first and last token, each with a softmax over the places."""

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor, targets: Tensor) -> Tensor:
        logits = self.model(tokens, mask, segments).masked_fill(~mask[..., None], -torch.inf)
        return functional.cross_entropy(logits, targets)


def _head_stage(
    context: TrainingContext,
    options: EpochOptions,
    objective: nn.Module,
    examples: Sequence[tuple[Array, Array]],
    validate: Callable[[], float],
    measure: str,
) -> Stage:
    """A stage that trains the whole model. Each example is an input and its targets."""
    sizes = np.array([len(rows) for rows, _ in examples])

    def batch(numbers: Longs, _: Random) -> TrainingBatch:
        inputs, targets = zip(*(examples[number] for number in numbers), strict=True)
        padded, mask = pad(targets)
        arrays = *collate(inputs), np.where(mask, padded, _IGNORED)
        return TrainingBatch.of(sizes[numbers].sum(), *arrays)

    sampler = bucket_sampler(sizes, options.batch_tokens, context.request.seed, batch)
    max_steps = options.max_steps(sampler.size)
    return Stage("training", objective, sampler, validate, max_steps=max_steps, measure=measure)


def part_of(stage: Stage, name: str, share: float, lr_scale: Callable[[str], float]) -> Stage:
    steps = stage.max_steps and max(round(share * stage.max_steps), 1)
    return replace(stage, name=name, share=share * stage.share, max_steps=steps, lr_scale=lr_scale)


def _head_first(task: EncoderTask, stage: Stage, options: HeadOptions) -> TrainingPlan:
    """The head learns alone at first, so that its early errors do not disturb the encoder."""

    def encoder_at(scale: float) -> Callable[[str], float]:
        return lambda name: scale if name.startswith("model.encoder.") else 1.0

    frozen = 1 if options.freeze else options.freeze_first
    parts = [("the head", frozen, 0), ("training", 1 - frozen, options.encoder_pace)]
    stages = [part_of(stage, name, share, encoder_at(pace)) for name, share, pace in parts if share]
    return TrainingPlan(task.module, stages, task.save)


def plan_classifier(context: TrainingContext, options: HeadOptions) -> TrainingPlan:
    data = read_labelled(context, "classifier")
    task = new_task(Classifier, context, options, data)
    return _head_first(task, classification(context, options, task, data), options)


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
    examples = [(rows, label) for (rows, _), label in zip(framed, labels[:, None], strict=True)]
    validation = [task.input_builder.text(example.texts)[0] for example in data.validation]

    def error() -> float:
        log_chances = log_softmax(np.array(task.logits(validation)), -1)
        loss = -log_chances[np.arange(len(true)), true].mean()
        return float(np.mean(log_chances.argmax(-1) != true) + _LOSS_SHARE * loss)

    objective = _LabelLoss(task.module)
    return _head_stage(context, options, objective, examples, error, "validation error")


def plan_tagger(context: TrainingContext, options: HeadOptions) -> TrainingPlan:
    data = read_labelled(context, "tagger")
    task = new_task(Tagger, context, options, data)
    numbers = {label: number for number, label in enumerate(task.labels)}
    examples = []
    for example in data.training:
        given = iter(example.targets or ())
        for rows, firsts in task.input_builder.sentences(example.texts):
            tags = np.full(len(rows), _IGNORED)
            tags[firsts] = [numbers[next(given)] for _ in firsts]
            examples.append((rows, tags))
    if all(map(str.isdigit, task.labels)):
        log.warning("The tags are numbers; for slots and their F1, name them as in BIO.")
    has_slots = marks_slots(tag for example in data.validation for tag in example.targets or ())

    def error() -> float:
        return 1 - task.score(data.validation, Decoding())["f1" if has_slots else "accuracy"]

    measure = "validation error" + " (1 - F1)" * has_slots
    stage = _head_stage(context, options, _LabelLoss(task.module), examples, error, measure)
    return _head_first(task, stage, options)


def plan_qa(context: TrainingContext, options: HeadOptions) -> TrainingPlan:
    data = read_labelled(context, "qa")
    task = new_task(Answerer, context, options, data)
    groups = task.windows([example.texts for example in data.training])
    examples = [
        (window.rows, np.array(_ends(window, example)))
        for example, group in zip(data.training, groups, strict=True)
        for window in group
    ]
    if not examples:
        raise UsageError("Every question or context is blank.")
    abstains = not all(example.targets for example in data.training)

    def error() -> float:
        f1, task.threshold = _best_threshold(task, data.validation, abstains)
        return 1 - f1

    measure = "validation error (1 - F1)"
    stage = _head_stage(context, options, _SpanLoss(task.module), examples, error, measure)
    # Validating once more fits the threshold to the weights that were kept.
    return _head_first(task, replace(stage, end=error) if abstains else stage, options)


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
