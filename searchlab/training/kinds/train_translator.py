"""`train translator`."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from searchlab.arrays import Array, Ints
from searchlab.checkpoints import generator_tokenizers
from searchlab.encoders.passages import pad
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.example_forms import Example
from searchlab.messages import plural
from searchlab.models.encoder_decoder import EncoderDecoder, RecurrentSettings, TranslatorSettings
from searchlab.models.token_loss import token_loss
from searchlab.models.translators import build_translator
from searchlab.tasks.task_table import load_task
from searchlab.tasks.translator import Translator
from searchlab.training.labelled import batches_of, read_labelled
from searchlab.training.sampler import Batch
from searchlab.training.session import Plan, Session
from searchlab.training.shapes import built, choose_shape
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import InEpochs, Job, setting

log = logging.getLogger(__name__)

_CONVOLUTIONS = 4


@dataclass(frozen=True)
class Writing(InEpochs):
    """For every model that writes."""

    rate: float = setting(2e-3)
    warmup: float = setting(0.1, most=1)
    weight_decay: float = setting(0.1)
    batch_tokens: int = setting(2048, least=16)
    epochs: float = setting(30.0)
    tokenizer: str = setting("bytes", among=generator_tokenizers.KINDS)


@dataclass(frozen=True)
class Options(Writing):
    forcing: float = setting(1.0, most=1)  # how often the decoder reads the true token
    smoothing: float = setting(0.1, most=1)  # of the labels


class _TranslationLoss(nn.Module):
    def __init__(self, model: EncoderDecoder, options: Options) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, source: Tensor, mask: Tensor, target: Tensor, places: Tensor) -> Tensor:
        """`places` count through the flattened batch, so that padding pays for no softmax."""
        forcing = self.options.forcing if self.training else 1
        states = self.model(source, mask, target[:, :-1], forcing).flatten(0, 1)[places]
        answers, smoothing = target[:, 1:].flatten()[places], self.options.smoothing * self.training
        return token_loss(states, self.model.tokens.weight, answers, smoothing)


def defaults(job: Job) -> Options:
    if job.parent:
        return Options(rate=5e-4)
    return Options(rate=4e-3) if job.arch in ("rnn", "cnn") else Options()


def plan(session: Session, options: Options) -> Plan:
    data = read_labelled(session, "translator")
    texts = [*data.texts(), *(text for own in data.training for text in own.targets or ())]
    task = open_translator(session, options, texts)
    task.fields, task.denoises = data.fields, False
    objective = _TranslationLoss(task.module, options)
    (batch, count), aside = (
        _batches(task, part, options, session.job.seed) for part in (data.training, data.aside)
    )
    validate, most_steps = mean_loss(objective, *aside), options.most_steps(count, least=300)
    stage = Stage("translation", objective, batch, validate, most_steps=most_steps)
    return Plan(task.module, [stage], task.save)


def open_translator(session: Session, options: Writing, texts: Iterable[str]) -> Translator:
    """That of --from, or a new one whose tokenizer has learned from the `texts`."""

    def start(folder: Path) -> None:
        shape = _shape(session.job)
        tokenizer = generator_tokenizers.train_writing_tokenizer(
            options.tokenizer, texts, shape.vocabulary
        )
        session.seed_layers()
        module = built(build_translator, replace(shape, vocabulary=tokenizer.get_vocab_size()))
        Translator(module, tokenizer, denoises=False).save(folder)

    return load_task(session.job.parent or str(session.space.prepared("start", start)), Translator)


def _shape(job: Job) -> TranslatorSettings:
    if job.arch in (None, "transformer"):
        transformer: TranslatorSettings = choose_shape("transformer", job)
        return transformer
    # As in their papers: Bahdanau's encoder is one bidirectional layer, and Luong's is a stack.
    is_bahdanau = job.settings.get("attention", "").lower() == "bahdanau"
    usual = {"convolutions": _CONVOLUTIONS * (job.arch == "cnn")} | (
        {"layers": 1} if is_bahdanau else {}
    )
    shape: RecurrentSettings = choose_shape("recurrent", job, **usual)
    if bool(shape.convolutions) != (job.arch == "cnn"):
        raise UsageError("--arch cnn needs convolutions of 1 or more, and --arch rnn has none.")
    return shape


def _batches(
    task: Translator, examples: list[Example], options: Options, seed: int
) -> tuple[Callable[[int], Batch], int]:
    whole = [[task.framed(own) for own in (*e.texts, *(e.targets or ()))] for e in examples]
    pairs: list[list[Ints]] = [own for own in whole if max(map(len, own)) <= task.max_tokens]
    if not pairs:
        raise SearchlabError(f"A translator reads {task.max_tokens} tokens; split the texts up.")
    if left_out := len(whole) - len(pairs):
        log.warning("Left out %s of over %d tokens.", plural(left_out, "pair"), task.max_tokens)

    def make(numbers: list[int]) -> tuple[Array, ...]:
        source, mask = pad([pairs[number][0] for number in numbers])
        target, is_text = pad([pairs[number][1] for number in numbers])
        return source, mask, target, np.flatnonzero(is_text[:, 1:])

    return batches_of([2 * max(map(len, own)) for own in pairs], options.batch_tokens, seed, make)
