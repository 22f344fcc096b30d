"""`train elmo`: both directions' likelihood."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from searchlab.arrays import Doubles, Ints, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.encoders.passages import Splitter, pad
from searchlab.errors import UsageError
from searchlab.models.elmo import Elmo
from searchlab.models.embedder import Embedder
from searchlab.models.language_heads import ElmoPretraining
from searchlab.models.networks import HEAD_PREFIX
from searchlab.models.scalar_mix import ScalarMix
from searchlab.training.sampler import Batch, Random
from searchlab.training.session import Plan, Session, Split
from searchlab.training.shapes import Starting, choose_shape, new_network
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.tokens import TokenStore, crop, numbers_of
from searchlab.training.train_request import Job, setting

_ADDED_VOCABULARY = 100_000


@dataclass(frozen=True)
class Options(Starting):
    rate: float = setting(4e-3)
    tokenizer: str = setting("words", among=word_tokenizers.KINDS)
    length: int = setting(48, least=2)  # of the pieces of text
    samples: int = setting(1024, least=1)  # the words that the softmax draws beside a batch's own


def defaults(job: Job) -> Options:
    return Options(rate=5e-4) if job.parent else Options()


def plan(session: Session, options: Options) -> Plan:
    checkpoint = session.parent
    if checkpoint is None or checkpoint.is_bilm:
        checkpoint = session.start(partial(_new_model, session, options))
    embedder = load_embedder(checkpoint, "")
    if not isinstance(embedder.encoder, Elmo):
        raise UsageError(f"The model {checkpoint.name} is no ELMo.")
    own = stage(session, checkpoint, embedder.encoder, options, *session.splits(checkpoint, 200))
    softmax = own.objective.get_submodule("softmax")
    stored = load_file(checkpoint.weights)
    if f"{HEAD_PREFIX}weight" in stored:
        softmax.load_state_dict({name: stored[HEAD_PREFIX + name] for name in ("weight", "bias")})

    def head() -> dict[str, Tensor]:
        return softmax.state_dict(prefix=HEAD_PREFIX)

    return Plan(embedder, [own], session.saver(checkpoint, embedder, head))


def stage(
    session: Session,
    checkpoint: Checkpoint,
    elmo: Elmo,
    options: Options,
    training: Split,
    aside: Split,
) -> Stage:
    objective = ElmoPretraining(elmo)
    counts = training.store.counts(elmo.settings.vocabulary) + 1.0
    with torch.no_grad():  # It starts as a model of the words' frequencies.
        objective.softmax.bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))
        objective.softmax.weight.zero_()
    chances = np.minimum(options.samples * counts**0.75 / (counts**0.75).sum(), 1)
    frames = Splitter(checkpoint).frames("")
    make = partial(_batch, frames, options.length)
    trained = training.buckets(options.batch_tokens, session.job.seed, options.length)
    batch = trained.batches(partial(make, training.store, chances))
    held = aside.buckets(512, session.job.seed, options.length)
    exact = held.batches(partial(make, aside.store, np.ones_like(chances)))
    return Stage(
        "pretraining",
        objective,
        batch,
        mean_loss(objective, exact, len(held)),
        pace=lambda name: float(not (options.freeze and name.startswith("elmo.tokens."))),
    )


def _new_model(session: Session, options: Options) -> tuple[Embedder, Tokenizer]:
    if session.parent is None:
        network, tokenizer = new_network(session, choose_shape("elmo", session.job), options)
    else:  # A published model spells its words, and lacks only the words to predict.
        network = load_embedder(session.parent, "").encoder
        tokenizer = word_tokenizers.train_tokenizer("words", session.words(), _ADDED_VOCABULARY)
        assert isinstance(network, Elmo)
        network.settings = replace(network.settings, vocabulary=tokenizer.get_vocab_size())
    return Embedder(network, mix=ScalarMix([1] * (network.settings.layers + 1))), tokenizer


def _batch(
    frames: tuple[Ints, Ints],
    length: int,
    store: TokenStore,
    chances: Doubles,
    passages: Longs,
    random: Random,
) -> Batch:
    texts = [crop(store[passage], length, random) for passage in passages]
    tokens, mask = pad([np.concatenate([frames[0], text, frames[1]]) for text in texts])
    words = np.concatenate([numbers_of(text) for text in texts])
    is_candidate = random.random(len(chances)) < chances
    is_candidate[words] = True
    candidates = np.flatnonzero(is_candidate)
    # A word is a candidate if it is drawn, or if the batch has it, which is as likely as a draw
    # of that many words.
    overall = np.minimum(chances[candidates] * (1 + len(words) / chances.sum()), 1)
    answers = np.searchsorted(candidates, words)
    places = np.flatnonzero(mask[:, 2:])
    return Batch.of(
        len(words), tokens, mask, places, answers, candidates, np.log(overall, dtype=np.float32)
    )
