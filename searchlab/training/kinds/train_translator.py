"""`train translator`."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor, nn

from searchlab.arrays import Array
from searchlab.encoders.passages import pad
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.example_forms import Example
from searchlab.messages import plural
from searchlab.models.encoder_decoder import EncoderDecoder
from searchlab.models.token_loss import token_loss
from searchlab.tasks.task_table import load_task
from searchlab.tasks.translator import Translator
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.labelled_data import read_labelled
from searchlab.training.data.samplers import Sampler, example_sampler
from searchlab.training.hyperparameters import GenerativeOptions, setting
from searchlab.training.new_networks import network_settings, new_generator
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import TrainRequest

log = logging.getLogger(__name__)

_CONVOLUTIONS = 4


@dataclass(frozen=True)
class TranslatorOptions(GenerativeOptions):
    forcing: float = setting(1.0, most=1)  # how often the decoder reads the true token
    smoothing: float = setting(0.1, most=1)  # of the labels

    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        if request.parent:
            return cls(rate=5e-4)
        return cls(rate=4e-3) if request.arch in ("rnn", "cnn") else cls()


class _TranslationLoss(nn.Module):
    def __init__(self, model: EncoderDecoder, options: TranslatorOptions) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, source: Tensor, mask: Tensor, target: Tensor, places: Tensor) -> Tensor:
        """`places` count through the flattened batch, so that padding pays for no softmax."""
        forcing = self.options.forcing if self.training else 1
        states = self.model(source, mask, target[:, :-1], forcing).flatten(0, 1)[places]
        answers, smoothing = target[:, 1:].flatten()[places], self.options.smoothing * self.training
        return token_loss(states, self.model.tokens.weight, answers, smoothing)


def plan(context: TrainingContext, options: TranslatorOptions) -> TrainingPlan:
    data = read_labelled(context, "translator")
    texts = [*data.texts(), *(text for example in data.training for text in example.targets or ())]
    task = open_translator(context, options, texts)
    task.fields, task.denoises = data.fields, False
    objective = _TranslationLoss(task.module, options)
    training, validation = (
        _sampler(task, part, options.batch_tokens, context.request.seed)
        for part in (data.training, data.validation)
    )
    validate, steps = mean_loss(objective, validation), options.max_steps(len(training), least=300)
    stage = Stage("translation", objective, training, validate, max_steps=steps)
    return TrainingPlan(task.module, [stage], task.save)


def open_translator(
    context: TrainingContext, options: GenerativeOptions, texts: Iterable[str]
) -> Translator:
    """The parent, or a new translator whose tokenizer has learned from the `texts`."""

    def save_new(folder: Path) -> None:
        module, tokenizer = new_generator(
            context, _settings(context.request), options.tokenizer, texts
        )
        Translator(module, tokenizer, denoises=False).save(folder)

    start = context.request.parent or str(context.workspace.prepared("start", save_new))
    return load_task(start, Translator)


def _settings(request: TrainRequest) -> object:
    if request.arch in (None, "transformer"):
        return network_settings("transformer", request)
    defaults = {"convolutions": _CONVOLUTIONS * (request.arch == "cnn")}
    # As in their papers: Bahdanau's encoder is one bidirectional layer, and Luong's is a stack.
    if request.settings.get("attention", "").lower() == "bahdanau":
        defaults["layers"] = 1
    settings = network_settings("recurrent", request, **defaults)
    if bool(settings.convolutions) != (request.arch == "cnn"):
        raise UsageError("`arch='cnn'` needs convolutions of 1 or more, and `arch='rnn'` has none.")
    return settings


def _sampler(task: Translator, examples: list[Example], batch_tokens: int, seed: int) -> Sampler:
    whole = [[task.framed(text) for text in (*e.texts, *(e.targets or ()))] for e in examples]
    pairs = [pair for pair in whole if max(map(len, pair)) <= task.max_tokens]
    if not pairs:
        raise SearchlabError(f"A translator reads {task.max_tokens} tokens; split the texts up.")
    if left_out := len(whole) - len(pairs):
        log.warning("Left out %s of over %d tokens.", plural(left_out, "pair"), task.max_tokens)

    def arrays(numbers: list[int]) -> tuple[Array, ...]:
        source, mask = pad([pairs[number][0] for number in numbers])
        target, is_text = pad([pairs[number][1] for number in numbers])
        return source, mask, target, np.flatnonzero(is_text[:, 1:])

    return example_sampler([2 * max(map(len, pair)) for pair in pairs], batch_tokens, seed, arrays)
