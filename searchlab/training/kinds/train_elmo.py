"""`train elmo`: both directions' likelihood."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, cast

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer

from searchlab.arrays import Doubles, Ints, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.encoders.passages import TokenSplitter, pad
from searchlab.errors import UsageError
from searchlab.models.elmo import Elmo, ElmoPretraining
from searchlab.models.embedder import Embedder, ScalarMix
from searchlab.models.network import HEAD_PREFIX
from searchlab.training.context import TrainingContext, TrainingPlan, embedder_plan
from searchlab.training.data.samplers import Random, TrainingBatch
from searchlab.training.data.token_store import PassageSplit, Splits, crop, token_ids
from searchlab.training.new_networks import new_encoder
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import WordTableOptions, setting

_ADDED_VOCABULARY = 100_000


@dataclass(frozen=True)
class ElmoOptions(WordTableOptions):
    fine_tuning: ClassVar = {"rate": 5e-4}

    rate: float = 4e-3
    tokenizer: str = setting("words", among=word_tokenizers.KINDS)
    length: int = setting(48, least=2)  # of the pieces of text
    samples: int = setting(1024, least=1)  # the words that the softmax draws beside a batch's own


def plan(context: TrainingContext, options: ElmoOptions) -> TrainingPlan:
    checkpoint = context.parent
    if checkpoint is None or checkpoint.is_bilm:
        checkpoint = context.new_checkpoint(partial(_new_model, context, options))
    if checkpoint.architecture.pretraining != "elmo":
        raise UsageError(f"The model {checkpoint.name} is no ELMo.")
    embedder = load_embedder(checkpoint, "")
    stage = pretraining(context, checkpoint, embedder, options, context.splits(checkpoint, 200))
    softmax = stage.objective.get_submodule("softmax")
    stored = load_file(checkpoint.weights)
    if f"{HEAD_PREFIX}weight" in stored:
        softmax.load_state_dict({name: stored[HEAD_PREFIX + name] for name in ("weight", "bias")})
    head = partial(softmax.state_dict, prefix=HEAD_PREFIX)
    return embedder_plan(checkpoint, embedder, [stage], head)


def pretraining(
    context: TrainingContext,
    checkpoint: Checkpoint,
    embedder: Embedder,
    options: ElmoOptions,
    splits: Splits,
) -> Stage:
    elmo, store = cast(Elmo, embedder.encoder), splits.training.store
    objective = ElmoPretraining(elmo)
    with torch.no_grad():  # It starts as a model of the words' frequencies.
        objective.softmax.bias.copy_(store.log_frequencies(elmo.settings.vocabulary))
        if not elmo.is_muted:  # If its states were 0 too, neither would ever get a gradient.
            objective.softmax.weight.zero_()
    weights = (store.counts(elmo.settings.vocabulary) + 1.0) ** 0.75
    chances = np.minimum(options.samples * weights / weights.sum(), 1)
    collate = partial(_batch, TokenSplitter(checkpoint).frames(""), options.length)
    # Training samples the softmax's words, and validation takes all of them.
    sampled, exact = partial(collate, chances), partial(collate, np.ones_like(chances))
    seed = context.request.seed
    return Stage(
        "pretraining",
        objective,
        splits.training.sampler(sampled, options.batch_tokens, seed, options.length),
        mean_loss(objective, splits.validation.sampler(exact, 512, seed, options.length)),
        lr_scale=lambda name: float(not (options.freeze and name.startswith("elmo.tokens."))),
    )


def _new_model(context: TrainingContext, options: ElmoOptions) -> tuple[Embedder, Tokenizer]:
    if context.parent is None:
        embedder, tokenizer = new_encoder(context, "elmo", options)
        network = embedder.encoder
    else:  # A published model spells its words, and lacks only the words to predict.
        network = context.parent.load_network()
        tokenizer = word_tokenizers.train_tokenizer("words", context.texts(), _ADDED_VOCABULARY)
        network.settings = replace(network.settings, vocabulary=tokenizer.get_vocab_size())
    return Embedder(network, mix=ScalarMix([1] * (network.settings.layers + 1))), tokenizer


def _batch(
    frames: tuple[Ints, Ints],
    length: int,
    chances: Doubles,
    split: PassageSplit,
    passages: Longs,
    random: Random,
) -> TrainingBatch:
    texts = [crop(split.store[passage], length, random) for passage in passages]
    tokens, mask = pad([np.concatenate([frames[0], text, frames[1]]) for text in texts])
    words = np.concatenate([token_ids(text) for text in texts])
    is_candidate = random.random(len(chances)) < chances
    is_candidate[words] = True
    candidates = np.flatnonzero(is_candidate)
    # A word is a candidate if it is drawn, or if the batch has it, which is as likely as a draw
    # of that many words.
    overall = np.minimum(chances[candidates] * (1 + len(words) / chances.sum()), 1)
    answers = np.searchsorted(candidates, words)
    places = np.flatnonzero(mask[:, 2:])
    corrections = np.log(overall, dtype=np.float32)
    return TrainingBatch.of(len(words), tokens, mask, places, answers, candidates, corrections)
