"""`train retriever`: a new model in three stages, or a given one adapted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn

from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.errors import UsageError
from searchlab.models.bert import Bert
from searchlab.models.elmo import Elmo
from searchlab.models.embedder import Embedder
from searchlab.models.scalar_mix import ScalarMix
from searchlab.models.settings import characters_of, count_layers
from searchlab.training.contrast import Contrast, embed_all, held_out_loss, reciprocal_rank
from searchlab.training.kinds import train_bert, train_elmo
from searchlab.training.masked_examples import MASKINGS
from searchlab.training.pairs import Pairs, Validation
from searchlab.training.sampler import Batch, Buckets
from searchlab.training.session import Plan, Session, Verdict
from searchlab.training.shapes import Starting, choose_shape, new_network
from searchlab.training.stage import Stage
from searchlab.training.train_request import Job, setting
from searchlab.training.word_start import StemBag

# A retriever's tiny shapes are as wide as its word vectors need, and ELMo takes them as a table.
_TINY = {
    "bert": {"dropout": 0},
    "elmo": {"width": 256, "hidden": 384, "dropout": 0},
    "static": {"width": 256},
}
_WORD_BATCH, _WORD_TEMPERATURE = 512, 0.2
_WORD_WIDTH = 256
# Learning rates at the default --set rate.
_WORD_RATES = {"embedder.vectors": 0.03, "embedder.log_weights": 0.003}
_BANK_SHARE = 0.4  # of its stage's time, at most


@dataclass(frozen=True)
class Options(Starting):
    rate: float = setting(5e-4)
    batch_tokens: int = setting(8192, least=16)
    # Shares of the budget. The contrastive stage has the rest.
    words: float = setting(0.25, most=1)
    pretraining: float = setting(0.1, most=1)
    masking: str = setting("token", among=MASKINGS)
    temperature: float = setting(0.15, least=1e-3)
    length: int = setting(96, least=8)  # of a passage in a batch
    bank: int = setting(0)  # passages; with 0 the batch's own are the negatives
    aside: int = setting(400, least=6)  # passages that give text for validation
    word_share: float = setting(0.25, most=0.99)  # of an adapted model's cosine
    layers_mixed: str = ""  # such as 8, or 0,1,2


def defaults(job: Job) -> Options:
    if job.parent is None:
        return Options()
    return Options(
        rate=5e-5,
        batch_tokens=1024,
        # With no labels, training a published network itself has ranked worse than leaving it.
        words=0.15 if job.queries else 1,
        pretraining=0,
        temperature=0.05,
        bank=16384,
        aside=200,
        validations=3 if job.queries else 12,
    )


def plan(session: Session, options: Options) -> Plan:
    if options.words + options.pretraining > 1:
        raise UsageError("The settings words and pretraining are shares of one budget.")
    checkpoint = session.parent or session.start(partial(_new_model, session, options))
    embedder = load_embedder(checkpoint, checkpoint.document_prompt)
    if options.layers_mixed:
        embedder.mix = _mix(options.layers_mixed, count_layers(checkpoint.network) - 1)
    pairs = Pairs(checkpoint, session.tokens(checkpoint))
    if session.job.queries:
        validation = pairs.read_judged(session, options.aside, session.random(1))
    else:
        source = (
            Pairs(checkpoint, session.tokens(checkpoint, "dev-tokens"))
            if session.dev_corpus
            else pairs
        )
        validation = source.set_text_aside(options.aside, session.random(1))

    stages = []
    has_layers, has_table = checkpoint.network.layers > 0, not characters_of(checkpoint.network)
    if has_table and not session.parent:
        own = _new_word_stage(session, embedder, pairs, validation, options)
        stages.append(own if has_layers else replace(own, share=1))
    elif has_table and options.words and session.job.steps != 0:
        stages.append(_added_word_stage(session, embedder, pairs, validation, options))
    if has_layers and options.pretraining:
        stages.append(_pretraining_stage(session, checkpoint, embedder, pairs, options))
    if rest := 1 - sum(earlier.share for earlier in stages):
        own = _contrastive_stage(session, embedder, pairs, validation, options)
        stages.append(replace(own, share=rest))

    def judge() -> Verdict:
        parent = load_embedder(checkpoint, checkpoint.document_prompt)
        before = reciprocal_rank(parent.to(next(embedder.parameters()).device), validation)
        after, what = reciprocal_rank(embedder, validation), "queries" if pairs.judged else "text"
        return Verdict(f"MRR of the {what} kept aside", before, after, after > before)

    return Plan(
        embedder, stages, session.saver(checkpoint, embedder), judge if session.parent else None
    )


def _new_model(session: Session, options: Options) -> tuple[Embedder, Tokenizer]:
    arch = session.job.arch or "bert"
    tiny = _TINY[arch] if session.job.size in (None, "tiny") else {}
    shape = choose_shape(arch, session.job, **tiny, characters=0, vocabulary=30_000)
    network, tokenizer = new_network(session, shape, options)
    if isinstance(network.tokens, nn.Embedding) and not options.vectors:
        nn.init.normal_(network.tokens.weight)
    # The words' own vectors start with most of the say, so that new layers can only add to them.
    layers = network.settings.layers
    mix = ScalarMix([8 * layers, *[1] * layers]) if layers else None
    return Embedder(
        network, mix=mix, token_weights=torch.ones(network.settings.vocabulary)
    ), tokenizer


def _mix(listed: str, layers: int) -> ScalarMix:
    chosen, known = {own.strip() for own in listed.split(",")}, list(map(str, range(layers + 1)))
    if not chosen <= set(known):
        raise UsageError(
            f"The setting layers_mixed takes layers from 0 to {layers}, such as 0,{layers}."
        )
    return ScalarMix([layer in chosen for layer in known])


def _new_word_stage(
    session: Session, embedder: Embedder, pairs: Pairs, validation: Validation, options: Options
) -> Stage:
    """It becomes the network's own word table."""
    table = embedder.encoder.get_parameter("tokens.weight")
    bag, stage = _word_stage(session, table.shape[1], pairs, validation, options)
    return replace(
        stage,
        begin=lambda _: bag.start(
            pairs.store, session.random(2), table if options.vectors else None
        ),
        end=lambda: bag.hand_over(embedder, with_table=not (options.freeze and options.vectors)),
    )


def _added_word_stage(
    session: Session, embedder: Embedder, pairs: Pairs, validation: Validation, options: Options
) -> Stage:
    """It is set beside a network whose own table must stay as it is."""
    bag, stage = _word_stage(session, _WORD_WIDTH, pairs, validation, options)
    is_known = pairs.store.counts(len(bag.stems)) > 0
    is_known[pairs.frame_tokens()] = False
    words = embedder.corpus_words = bag.as_corpus_words(is_known, options.word_share)
    return replace(
        stage,
        begin=lambda _: bag.start(pairs.store, session.random(2), None),
        end=lambda: bag.fill(words),
    )


def _word_stage(
    session: Session, width: int, pairs: Pairs, validation: Validation, options: Options
) -> tuple[StemBag, Stage]:
    bag = StemBag(
        word_tokenizers.vocabulary(pairs.checkpoint.tokenizer), session.corpus.analyzer, width
    )
    paces = {name: rate / defaults(session.job).rate for name, rate in _WORD_RATES.items()}
    if options.freeze and not session.parent:
        paces["embedder.vectors"] = 0
    return bag, Stage(
        "word vectors",
        Contrast(bag, _WORD_TEMPERATURE),
        _in_batch(session, pairs, 256, min(_WORD_BATCH, len(pairs.store) // 2) * 256),
        lambda: held_out_loss(bag, validation, _WORD_TEMPERATURE),
        options.words,
        paces.__getitem__,
    )


def _pretraining_stage(
    session: Session, checkpoint: Checkpoint, embedder: Embedder, pairs: Pairs, options: Options
) -> Stage:
    """The word table is left as the first stage made it."""
    training, aside = session.divide(pairs.store, 60)
    network, freeze = embedder.encoder, not characters_of(checkpoint.network)
    if isinstance(network, Bert):
        masked = train_bert.Options(
            masking=options.masking, batch_tokens=2048, length=64, freeze=freeze
        )
        stage = train_bert.stage(session, checkpoint, network, masked, training, aside)
    else:
        assert isinstance(network, Elmo)
        predicted = train_elmo.Options(batch_tokens=2048, length=24, freeze=freeze)
        stage = train_elmo.stage(session, checkpoint, network, predicted, training, aside)
    return replace(
        stage,
        share=options.pretraining,
        pace=lambda name: 3 * stage.pace(name) * ("embedding_norm" not in name),
    )


def _contrastive_stage(
    session: Session, embedder: Embedder, pairs: Pairs, validation: Validation, options: Options
) -> Stage:
    def pace(name: str) -> float:
        if name.endswith("mix.gamma") or (options.freeze and ".tokens." in name):
            return 0  # A vector of unit length has no use for gamma.
        if session.parent:
            return 1
        return 20 if name.endswith("mix.scores") else 4 if ".tokens." in name else 1

    def validate() -> float:
        if session.parent:  # Its loss would fall merely as it gets used to the temperature.
            return -reciprocal_rank(embedder, validation)
        return held_out_loss(embedder, validation, options.temperature)

    def stage(objective: Contrast, batch: Callable[[int], Batch]) -> Stage:
        return Stage("contrastive", objective, batch, validate, pace=pace)

    if not options.bank:
        batch = _in_batch(session, pairs, options.length, options.batch_tokens)
        return stage(Contrast(embedder, options.temperature), batch)
    order, least = pairs.bank_order(options.bank, session.random(3))
    with torch.no_grad():
        width = embed_all(embedder, validation.queries[:1]).shape[1]
    objective = Contrast(embedder, options.temperature, (len(order), width))
    filled = cache(lambda: order[: int(objective.filled)])

    def against_bank(number: int) -> Batch:
        return pairs.against_bank(
            filled(), options.batch_tokens, np.random.default_rng([session.job.seed, 3, number])
        )

    def begin(seconds: float) -> None:
        if session.job.steps != 0:
            objective.fill_bank(map(pairs.passage, order), least, _BANK_SHARE * seconds)

    return replace(stage(objective, against_bank), begin=begin)


def _in_batch(session: Session, pairs: Pairs, length: int, tokens: int) -> Callable[[int], Batch]:
    lengths = np.clip(pairs.store.lengths, length // 2, length)
    buckets = Buckets(np.arange(len(pairs.store)), lengths, tokens, session.job.seed)
    return buckets.batches(partial(pairs.in_batch, length))
