"""`train autoencoder`: a translator's network learns from plain text, by denoising it."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.checkpoint_writer import save_embedder
from searchlab.models.denoiser import DenoisingAutoencoder
from searchlab.models.embedder import Embedder
from searchlab.models.word2vec import TableSettings, WordTable
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.data.masked_examples import MASKINGS, Masker
from searchlab.training.hyperparameters import GenerativeOptions, setting
from searchlab.training.kinds.train_translator import open_translator
from searchlab.training.stage import Stage, mean_loss

_TERMS = ("masked", "next_sentence", "reconstruction", "l2_encoder", "l2_bridge", "l2_decoder")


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


def plan(context: TrainingContext, options: AutoencoderOptions) -> TrainingPlan:
    task = open_translator(context, options, context.texts())
    task.denoises = True
    # BERT's passages and masks are made for an encoder, so the tokenizer is saved with a stand-in.
    table = Embedder(WordTable(TableSettings(task.module.settings.vocabulary, 1)))
    save = partial(save_embedder, embedder=table, tokenizer=task.tokenizer)
    checkpoint = read_checkpoint(
        context.request.kind, context.workspace.prepared("tokenizer", save)
    )
    masker = Masker(checkpoint, options.masking, pairs=True, length=options.length)
    splits = context.splits(checkpoint, 200)
    training, validation = (
        split.sampler(masker.batch, options.batch_tokens, context.request.seed, options.length)
        for split in splits
    )
    context.seed_layers()
    objective = DenoisingAutoencoder(task.module, {term: getattr(options, term) for term in _TERMS})
    # An epoch must cover each passage, of which a batch takes one piece.
    pieces = max(round(splits.training.store.lengths.mean() / options.length), 1)
    steps = options.max_steps(pieces * len(training), least=300)
    stage = Stage(
        "denoising", objective, training, mean_loss(objective, validation), max_steps=steps
    )
    return TrainingPlan(task.module, [stage], task.save)
