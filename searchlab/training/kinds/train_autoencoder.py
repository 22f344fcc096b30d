"""`train autoencoder`: a translator's network learns from plain text, by denoising it."""

from dataclasses import dataclass
from functools import partial

from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.checkpoint_writer import save_embedder
from searchlab.models.denoiser import DenoisingAutoencoder
from searchlab.models.embedder import Embedder
from searchlab.models.settings import TableSettings
from searchlab.models.word2vec import WordTable
from searchlab.training.kinds.train_translator import Writing, open_translator
from searchlab.training.masked_examples import MASKINGS, Masker
from searchlab.training.session import Plan, Session
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import Job, setting

_TERMS = ("masked", "next_sentence", "reconstruction", "l2_encoder", "l2_bridge", "l2_decoder")


@dataclass(frozen=True)
class Options(Writing):
    weight_decay: float = setting(0.0)  # The L2 terms take its place.
    masking: str = setting("token", among=[own for own in MASKINGS if own != "offset"])
    length: int = setting(64, least=8, most=256)  # of the pieces of text
    # The weight of each term of the loss.
    masked: float = setting(1.0)
    next_sentence: float = setting(1.0)
    reconstruction: float = setting(1.0)
    l2_encoder: float = setting(1e-6)
    l2_bridge: float = setting(1e-5)
    l2_decoder: float = setting(1e-6)


def defaults(job: Job) -> Options:
    return Options(rate=5e-4) if job.parent else Options()


def plan(session: Session, options: Options) -> Plan:
    task = open_translator(session, options, session.words())
    task.denoises = True
    # BERT's passages and masks are made for an encoder, so the tokenizer gets a token one.
    table = Embedder(WordTable(TableSettings(task.module.settings.vocabulary, 1)))
    save = partial(save_embedder, embedder=table, tokenizer=task.tokenizer)
    checkpoint = read_checkpoint(session.job.kind, session.space.prepared("tokenizer", save))
    masker = Masker(checkpoint, options.masking, pairs=True, length=options.length)
    training, aside = session.splits(checkpoint, 200)
    trained, held = (
        split.buckets(options.batch_tokens, session.job.seed, options.length)
        for split in (training, aside)
    )
    session.seed_layers()
    objective = DenoisingAutoencoder(task.module, {own: getattr(options, own) for own in _TERMS})
    # An epoch must cover each passage, of which a batch takes one piece.
    pieces = max(round(training.store.lengths.mean() / options.length), 1)
    stage = Stage(
        "denoising",
        objective,
        trained.batches(partial(masker.batch, training)),
        mean_loss(objective, held.batches(partial(masker.batch, aside)), len(held)),
        most_steps=options.most_steps(pieces * len(trained), least=300),
    )
    return Plan(task.module, [stage], task.save)
