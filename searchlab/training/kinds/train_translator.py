"""`train translator`, and `train autoencoder`, in which the same network learns by denoising."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
from torch import Tensor, nn

from searchlab.arrays import Longs
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.checkpoint_writer import save_embedder
from searchlab.encoders.passages import pad
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.example_forms import Example
from searchlab.messages import plural
from searchlab.models.denoiser import DenoisingAutoencoder
from searchlab.models.embedder import Embedder
from searchlab.models.encoder_decoder import EncoderDecoder
from searchlab.models.token_loss import token_loss
from searchlab.models.word2vec import TableSettings, WordTable
from searchlab.tasks.translator import Translator
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.labelled_data import read_labelled
from searchlab.training.data.samplers import Random, Sampler, TrainingBatch, bucket_sampler
from searchlab.training.data.token_store import PassageSplit
from searchlab.training.kinds.train_bert import MASKINGS, Masker
from searchlab.training.new_networks import network_settings, open_generator
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import GenerativeOptions, TrainRequest, setting

log = logging.getLogger(__name__)

_CONVOLUTIONS = 4
_TERMS = ("masked", "next_sentence", "reconstruction", "l2_encoder", "l2_bridge", "l2_decoder")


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


def plan_translator(context: TrainingContext, options: TranslatorOptions) -> TrainingPlan:
    data = read_labelled(context, "translator")
    texts = [*data.texts(), *(text for example in data.training for text in example.targets or ())]
    task = open_generator(Translator, context, _settings(context.request), options.tokenizer, texts)
    task.fields, task.denoises = data.fields, False
    objective = _TranslationLoss(task.module, options)
    training, validation = (
        _sampler(task, part, options.batch_tokens, context.request.seed)
        for part in (data.training, data.validation)
    )
    validate, steps = mean_loss(objective, validation), options.max_steps(training.size, least=300)
    stage = Stage("translation", objective, training, validate, max_steps=steps)
    return TrainingPlan(task.module, [stage], task.save)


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
    sizes = np.array([2 * max(map(len, pair)) for pair in pairs])

    def batch(numbers: Longs, _: Random) -> TrainingBatch:
        source, mask = pad([pairs[number][0] for number in numbers])
        target, is_text = pad([pairs[number][1] for number in numbers])
        places = np.flatnonzero(is_text[:, 1:])
        return TrainingBatch.of(sizes[numbers].sum(), source, mask, target, places)

    return bucket_sampler(sizes, batch_tokens, seed, batch)


@dataclass(frozen=True)
class AutoencoderOptions(GenerativeOptions):
    fine_tuning: ClassVar = {"rate": 5e-4}

    weight_decay: float = 0.0  # The L2 terms take its place.
    masking: str = setting("token", among=[name for name in MASKINGS if name != "offset"])
    length: int = setting(64, least=8, most=256)  # of the pieces of text
    # The weight of each term of the loss.
    masked: float = 1.0
    next_sentence: float = 1.0
    reconstruction: float = 1.0
    l2_encoder: float = 1e-6
    l2_bridge: float = 1e-5
    l2_decoder: float = 1e-6


def plan_autoencoder(context: TrainingContext, options: AutoencoderOptions) -> TrainingPlan:
    settings = _settings(context.request)
    task = open_generator(Translator, context, settings, options.tokenizer, context.texts())
    task.denoises = True
    # BERT's passages and masks are made for an encoder, so the tokenizer is saved with a stand-in.
    table = Embedder(WordTable(TableSettings(task.module.settings.vocabulary, 1)))
    save = partial(save_embedder, embedder=table, tokenizer=task.tokenizer)
    checkpoint = read_checkpoint("autoencoder", context.workspace.prepared("tokenizer", save))
    masker = Masker(checkpoint, options.masking, pairs=True, length=options.length)
    splits = context.splits(checkpoint, 200)

    def collate(split: PassageSplit, passages: Longs, random: Random) -> TrainingBatch:
        batch = masker.batch(split, passages, random)
        written = batch.inputs[1][:, 1:].flatten().nonzero()[:, 0]
        return batch._replace(inputs=(*batch.inputs, written))

    training, validation = (
        split.sampler(collate, options.batch_tokens, context.request.seed, options.length)
        for split in splits
    )
    context.seed_layers()
    objective = DenoisingAutoencoder(task.module, {term: getattr(options, term) for term in _TERMS})
    # An epoch must cover each passage, of which a batch takes one piece.
    pieces = max(round(splits.training.store.lengths.mean() / options.length), 1)
    steps = options.max_steps(pieces * training.size, least=300)
    validate = mean_loss(objective, validation)
    stage = Stage("denoising", objective, training, validate, max_steps=steps)
    return TrainingPlan(task.module, [stage], task.save)
