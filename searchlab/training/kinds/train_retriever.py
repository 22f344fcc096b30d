"""`train retriever`: a new model in up to three stages, or a given one adapted."""

import logging
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from searchlab.arrays import Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.errors import UsageError
from searchlab.models.embedder import Embedder, ScalarMix
from searchlab.training.context import Improvement, TrainingContext, TrainingPlan, embedder_plan
from searchlab.training.data.retrieval_pairs import RetrievalPairs
from searchlab.training.data.samplers import (
    Random,
    Sampler,
    TrainingBatch,
    bucket_sampler,
    splittable,
)
from searchlab.training.data.topics import topic_sampler
from searchlab.training.kinds import train_bert, train_elmo
from searchlab.training.new_networks import new_encoder
from searchlab.training.objectives.contrastive import ContrastiveLoss, ValidationSet, embed_all
from searchlab.training.objectives.stem_bag import StemBag, Stems, find_stems
from searchlab.training.stage import Stage
from searchlab.training.train_request import TrainRequest, WordTableOptions, apply_settings, setting

log = logging.getLogger(__name__)

# A retriever's tiny shapes are as wide as its word vectors need, and ELMo takes them as a table.
_TINY = {
    "bert": {"dropout": 0},
    "elmo": {"width": 256, "hidden": 384, "dropout": 0},
    "static": {"width": 256},
}
_WORD_BATCH, _WORD_TEMPERATURE = 512, 0.15
_WORD_WIDTH, _WORD_LENGTH = 256, 256
# Learning rates at the default `rate`.
_WORD_RATES = {"embedder.vectors": 0.02, "embedder.log_weights": 0.003}
_CHECK_STEPS = 20
# At the training's own temperature, the loss goes on falling while the topics grow too coarse.
_VALIDATION_TEMPERATURE = 0.1
_MEASURE = "loss on the text kept aside"
_TWO_QUERIES = 64  # tokens
_BANK_SHARE = 0.4  # of its stage's time, at most
# By the kind that pretrains an architecture: its stage, its options, and the length of its texts.
_PRETRAINING: dict[str | None, Any] = {
    "bert": (train_bert.pretraining, train_bert.BertOptions, 64),
    "elmo": (train_elmo.pretraining, train_elmo.ElmoOptions, 24),
}


@dataclass(frozen=True)
class RetrieverOptions(WordTableOptions):
    rate: float = 5e-4
    batch_tokens: int = setting(8192, least=16)
    # Shares of the budget. The contrastive stage has the rest, and what the words do not need.
    words: float = setting(0.9, most=1)
    pretraining: float = setting(0.0, most=1)
    patience: int = 3  # validations with no gain that end a stage; 0 spends the whole budget
    # Layers make embedding many times slower, and a smaller gain has not shown in ranking.
    least_gain: float = setting(0.05, most=1)
    masking: str = setting("token", among=train_bert.MASKINGS)
    temperature: float = setting(0.15, least=1e-3)
    length: int = setting(96, least=8)  # of a passage in a batch
    bank: int = 0  # passages; with 0 the batch's own are the negatives
    aside: int = setting(400, least=6)  # passages that give text for validation
    word_share: float = setting(0.25, most=0.99)  # of an adapted model's cosine
    layers_mixed: str = ""  # such as 8, or 0,1,2

    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        if request.parent is None:
            pretrains = apply_settings(cls(), request.settings).pretraining
            return cls(words=0.25) if pretrains else cls()
        return cls(
            rate=5e-5,
            batch_tokens=1024,
            # With no labels, training a published network has ranked worse than leaving it.
            words=0.15 if request.queries else 1,
            temperature=0.05,
            bank=16384,
            aside=200,
            validations=3 if request.queries else 12,
        )

    def is_mixed(self, layers: int) -> list[bool]:
        """For the word table and each layer, whether the vectors use it."""
        known = list(map(str, range(layers + 1)))
        listed = self.layers_mixed.split(",") if self.layers_mixed else known
        if not (chosen := set(map(str.strip, listed))) <= set(known):
            raise UsageError(
                f"The setting layers_mixed takes layers from 0 to {layers}, such as 0,{layers}."
            )
        return [layer in chosen for layer in known]


def plan(context: TrainingContext, options: RetrieverOptions) -> TrainingPlan:
    if options.words + options.pretraining > 1:
        raise UsageError("The settings words and pretraining are shares of one budget.")
    checkpoint = context.parent or context.new_checkpoint(partial(_new_model, context, options))
    embedder = load_embedder(checkpoint, checkpoint.document_prompt)
    if options.layers_mixed:
        embedder.mix = ScalarMix(options.is_mixed(checkpoint.network.state_layers - 1))
    pairs = RetrievalPairs(checkpoint, context.tokens(checkpoint, context.corpus))
    if context.request.queries:
        validation = pairs.read_judged(context, options.aside, context.random(1))
    else:
        dev = context.dev_corpus
        source = RetrievalPairs(checkpoint, context.tokens(checkpoint, dev)) if dev else pairs
        validation = source.set_text_aside(options.aside, context.random(1))
    stages = _Stages(context, options, embedder, pairs, validation).all()

    def evaluate() -> Improvement:
        parent = load_embedder(checkpoint, checkpoint.document_prompt)
        before = validation.reciprocal_rank(parent.to(next(embedder.parameters()).device))
        after, what = validation.reciprocal_rank(embedder), "queries" if pairs.judged else "text"
        return Improvement(f"MRR of the {what} kept aside", before, after, after > before)

    usual = embedder_plan(checkpoint, embedder, stages)
    return usual._replace(evaluate=evaluate) if context.parent else usual


def _new_model(context: TrainingContext, options: RetrieverOptions) -> tuple[Embedder, Tokenizer]:
    arch = context.request.arch or "bert"
    tiny: Any = _TINY.get(arch, {}) if context.request.size in (None, "tiny") else {}
    plain, tokenizer = new_encoder(context, arch, options, **tiny, characters=0, vocabulary=30_000)
    network = plain.encoder
    if network.word_table is not None and not options.vectors:
        nn.init.normal_(network.word_table.weight)
    # The network starts as its word table, so its layers stay only if they do better.
    # A mix without the table needs them, since a muted LSTM gives only zeros.
    layers = network.settings.layers
    if network.word_table is not None and options.is_mixed(layers)[0]:
        for weight in network.context_weights():
            nn.init.zeros_(weight)
    # Pretraining moves the layers with no regard to ranking, so they then start with little weight.
    mix = ScalarMix([8 * layers if options.pretraining else 1, *[1] * layers]) if layers else None
    token_weights = torch.ones(network.settings.vocabulary)
    return Embedder(network, mix=mix, token_weights=token_weights), tokenizer


@dataclass
class _Stages:
    context: TrainingContext
    options: RetrieverOptions
    embedder: Embedder
    pairs: RetrievalPairs
    validation: ValidationSet

    @cached_property
    def _stems(self) -> Stems:
        tokens = word_tokenizers.vocabulary(self.pairs.checkpoint.tokenizer)
        return find_stems(tokens, self.context.corpus.analyzer)

    def all(self) -> list[Stage]:
        stages, network = [], self.pairs.checkpoint.network
        if not network.characters and not self.context.parent:
            words = self._new_words()
            stages.append(words if network.layers else replace(words, share=1))
        elif not network.characters and self.options.words and self.context.request.steps != 0:
            stages.append(self._added_words())
        if network.layers and self.options.pretraining:
            stages.append(self._pretraining())
        if rest := 1 - sum(earlier.share for earlier in stages):
            stages.append(replace(self._contrastive(), share=rest))
        return stages

    def _new_words(self) -> Stage:
        """Train the word table of a new network."""
        table = self.embedder.encoder.get_parameter("tokens.weight")
        given = table if self.options.vectors else None
        bag, stage = self._words(table.shape[1], given)
        is_frozen = self.options.freeze and given is not None
        return replace(stage, end=lambda: bag.copy_to(self.embedder, with_table=not is_frozen))

    def _added_words(self) -> Stage:
        """Train a second word table, beside a parent whose table must stay as it is."""
        bag, stage = self._words(_WORD_WIDTH, None)
        is_known = self.pairs.store.counts(len(bag.stems)) > 0
        is_known[self.pairs.frame_tokens()] = False
        words = self.embedder.corpus_words = bag.as_corpus_words(is_known, self.options.word_share)
        return replace(stage, end=lambda: bag.fill(words))

    def _words(self, width: int, given: Tensor | None) -> tuple[StemBag, Stage]:
        context, store = self.context, self.pairs.store
        bag = StemBag(self._stems, width, len(store))
        default_rate = RetrieverOptions.defaults(context.request).rate
        scales = {name: rate / default_rate for name, rate in _WORD_RATES.items()}
        if self.options.freeze and not context.parent:
            scales["embedder.vectors"] = 0
        return bag, Stage(
            "word vectors",
            ContrastiveLoss(bag, _WORD_TEMPERATURE),
            self._word_batches(bag),
            lambda: self.validation.loss(bag, _VALIDATION_TEMPERATURE),
            self.options.words,
            scales.__getitem__,
            begin=lambda _: bag.start(store, context.random(2), given),
            check_steps=_CHECK_STEPS,
            patience=self.options.patience,
            measure=_MEASURE,
        )

    def _word_batches(self, bag: StemBag) -> Sampler:
        """By topic and not by length, so that a passage meets all its neighbours in time."""
        store = self.pairs.store
        length = min(int(np.quantile(store.lengths, 0.99)), _WORD_LENGTH)
        collate = partial(self.pairs.in_batch, length, self._stems.of_token)
        size = min(_WORD_BATCH, len(store) // 2)
        seed = self.context.request.seed
        return topic_sampler(lambda: bag.topics.numpy(force=True), len(store), size, seed, collate)

    def _pretraining(self) -> Stage:
        """The word table is left as the first stage made it."""
        checkpoint = self.pairs.checkpoint
        if (kind := checkpoint.architecture.pretraining) not in _PRETRAINING:
            raise UsageError(
                f"The setting pretraining is for BERT and ELMo, not {checkpoint.name}."
            )
        pretraining, options, length = _PRETRAINING[kind]
        tokens = max(self.options.batch_tokens // 4, 2048)
        settings = {"batch_tokens": tokens, "length": length, "masking": self.options.masking}
        options = apply_settings(options(freeze=not checkpoint.network.characters), settings)
        splits = self.context.hold_out(self.pairs.store, 60)
        stage: Stage = pretraining(self.context, checkpoint, self.embedder, options, splits)
        return replace(
            stage,
            share=self.options.pretraining,
            lr_scale=lambda name: 3 * stage.lr_scale(name) * ("embedding_norm" not in name),
        )

    def _contrastive(self) -> Stage:
        options = self.options
        stage = self._against_bank() if options.bank else self._in_batch()
        stage = replace(stage, lr_scale=self._lr_scale, end=self._report_muted)
        if self.context.parent:
            return stage
        starts_muted = self.embedder.encoder.is_muted and not options.pretraining
        return replace(
            stage,
            check_steps=_CHECK_STEPS,
            patience=options.patience,
            least_gain=options.least_gain if starts_muted else 0,
            measure=_MEASURE,
        )

    def _in_batch(self) -> Stage:
        options, pairs, context = self.options, self.pairs, self.context
        lengths = np.clip(pairs.store.lengths, options.length // 2, options.length)
        stems = None if context.parent else self._stems.of_token
        cut = partial(pairs.in_batch, options.length, stems)
        sampler = bucket_sampler(lengths, options.batch_tokens, context.request.seed, cut)
        objective = ContrastiveLoss(self.embedder, options.temperature)
        return Stage("contrastive", objective, sampler, self._validate)

    def _against_bank(self) -> Stage:
        options, pairs, request = self.options, self.pairs, self.context.request
        order, least = pairs.bank_order(options.bank, self.context.random(3))
        with torch.no_grad():
            width = embed_all(self.embedder, self.validation.queries[:1]).shape[1]
        objective = ContrastiveLoss(self.embedder, options.temperature, (len(order), width))
        filled = cache(lambda: order[: int(objective.filled)])

        def collate(tokens: Longs, random: Random) -> TrainingBatch:
            return pairs.against_bank(filled(), len(tokens), random)

        def batch(number: int) -> TrainingBatch:
            tokens = np.arange(options.batch_tokens)  # It draws as many queries as fill them.
            return splittable(tokens, collate, [request.seed, 3, number], least=_TWO_QUERIES)

        def begin(seconds: float) -> None:
            if request.steps != 0:
                objective.fill_bank(map(pairs.passage, order), least, _BANK_SHARE * seconds)

        return Stage("contrastive", objective, batch, self._validate, begin=begin)

    def _report_muted(self) -> None:
        is_leader = self.context.workspace.processes.is_leader
        if is_leader and self.context.request.steps != 0 and self.embedder.encoder.is_muted:
            log.info("The layers add nothing yet, so the model ranks by its word vectors alone.")

    def _lr_scale(self, name: str) -> float:
        if name.endswith("mix.gamma") or (self.options.freeze and ".tokens." in name):
            return 0  # A vector of unit length has no use for gamma.
        if self.context.parent:
            return 1
        return 20 if name.endswith("mix.scores") else 4 if ".tokens." in name else 1

    def _validate(self) -> float:
        if self.context.parent:  # Its loss would fall merely as it gets used to the temperature.
            return -self.validation.reciprocal_rank(self.embedder)
        return self.validation.loss(self.embedder, _VALIDATION_TEMPERATURE)
