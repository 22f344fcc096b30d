"""`train word2vec`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from tokenizers import Tokenizer

from searchlab.arrays import Doubles, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.encoders.passages import pad
from searchlab.models.embedder import Embedder
from searchlab.models.word2vec import TableSettings, Word2Vec, WordTable
from searchlab.training.context import TrainingContext, TrainingPlan, embedder_plan
from searchlab.training.data.samplers import Random, TrainingBatch
from searchlab.training.data.token_store import PassageSplit
from searchlab.training.data.word_vectors import VECTORS, WordVectors, read_vectors, write_vectors
from searchlab.training.new_networks import fill_word_table, new_encoder
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import TrainerOptions, WordTableOptions, setting

_ROW = 64
_NOISE_WORDS = 32  # that a row shares
_SPECIAL_TOKENS = len(word_tokenizers.SPECIAL)
# A word's weight in a text's mean is a / (a + its frequency) (Arora et al., 2017).
_SMOOTHING = 3e-4


@dataclass(frozen=True)
class Word2VecOptions(TrainerOptions):
    rate: float = 0.02
    batch_tokens: int = setting(32768, least=16)
    weight_decay: float = 0.1
    window: int = setting(5, least=1)
    negatives: int = setting(5, least=1)
    subsample: float = setting(1e-4, least=1e-9)  # Words more frequent than this are thinned out.
    format: str = setting("word2vec", among=("word2vec", "glove"))


def plan(context: TrainingContext, options: Word2VecOptions) -> TrainingPlan:
    checkpoint = context.new_checkpoint(partial(_new_model, context))
    table = cast(WordTable, checkpoint.load_network())
    splits = context.splits(checkpoint, 500)
    counts = splits.training.store.counts(table.settings.vocabulary) * 1.0
    counts[:_SPECIAL_TOKENS] = 0
    frequencies = counts / max(counts.sum(), 1)
    weights = torch.from_numpy(_SMOOTHING / (_SMOOTHING + frequencies)).float()
    weights[:_SPECIAL_TOKENS] = 0
    embedder = Embedder(table, token_weights=weights)
    objective = Word2Vec(table, context.request.arch == "cbow", options.window, options.negatives)
    kept = np.sqrt(options.subsample / np.maximum(frequencies, 1e-12))
    kept[:_SPECIAL_TOKENS] = 0
    noise = np.cumsum(frequencies**0.75)
    training, validation = (
        split.sampler(partial(_batch, kept, noise), options.batch_tokens, context.request.seed)
        for split in splits
    )
    stage = Stage("word2vec", objective, training, mean_loss(objective, validation))
    usual = embedder_plan(checkpoint, embedder, [stage])

    def save(folder: Path) -> None:
        usual.save(folder)
        words = word_tokenizers.vocabulary(checkpoint.tokenizer)[_SPECIAL_TOKENS:]
        vectors = WordVectors(words, table.tokens.weight[_SPECIAL_TOKENS:].numpy(force=True))
        write_vectors(folder / VECTORS, vectors, with_header=options.format == "word2vec")

    return usual._replace(save=save)


def _new_model(context: TrainingContext) -> tuple[Embedder, Tokenizer]:
    if context.request.parent is None:
        embedder, tokenizer = new_encoder(context, "static", WordTableOptions(tokenizer="words"))
        torch.nn.init.normal_(next(embedder.parameters()), std=0.02)
        return embedder, tokenizer
    vectors = read_vectors(Path(context.request.parent))
    tokenizer = word_tokenizers.word_tokenizer(word for word in vectors.words if " " not in word)
    table = WordTable(TableSettings(tokenizer.get_vocab_size(), vectors.table.shape[1]))
    fill_word_table(table.tokens, word_tokenizers.vocabulary(tokenizer), vectors)
    return Embedder(table), tokenizer


def _batch(
    kept: Doubles, noise: Doubles, split: PassageSplit, passages: Longs, random: Random
) -> TrainingBatch:
    """Thinning comes first, as in word2vec, so that it widens the windows."""
    texts = [split.store[passage] for passage in passages]
    thinned = [text[random.random(len(text)) < kept[text]] for text in texts]
    rows = [text[start : start + _ROW] for text in thinned for start in range(0, len(text), _ROW)]
    words, mask = pad(rows or [texts[0][:1]])
    drawn = np.searchsorted(noise, random.random((len(words), _NOISE_WORDS)) * noise[-1])
    return TrainingBatch.of(sum(map(len, texts)), words, mask, drawn)
