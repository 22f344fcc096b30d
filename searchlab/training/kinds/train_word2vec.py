"""`train word2vec`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from searchlab.arrays import Doubles, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.encoders.passages import pad
from searchlab.models.embedder import Embedder
from searchlab.models.networks import load_network
from searchlab.models.settings import TableSettings
from searchlab.models.word2vec import Word2Vec, WordTable
from searchlab.training.sampler import Batch, Random
from searchlab.training.session import Plan, Session
from searchlab.training.shapes import Starting, choose_shape, new_network, start_table
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.tokens import TokenStore
from searchlab.training.train_request import Optimising, setting
from searchlab.training.word_vectors import VECTORS, WordVectors, read_vectors, write_vectors

_ROW = 64
_NOISE_WORDS = 32  # that a row shares
_OWN = len(word_tokenizers.SPECIAL)
# A word's weight in a text's mean is a / (a + its frequency) (Arora et al., 2017).
_SMOOTHING = 3e-4


@dataclass(frozen=True)
class Options(Optimising):
    rate: float = setting(0.02)
    batch_tokens: int = setting(32768, least=16)
    weight_decay: float = setting(0.1)
    window: int = setting(5, least=1)
    negatives: int = setting(5, least=1)
    subsample: float = setting(1e-4, least=1e-9)  # Words more frequent than this are thinned out.
    format: str = setting("word2vec", among=("word2vec", "glove"))


def plan(session: Session, options: Options) -> Plan:
    checkpoint = session.start(partial(_new_model, session))
    table = load_network(checkpoint.network, checkpoint.weights)
    assert isinstance(table, WordTable)
    training, aside = session.splits(checkpoint, 500)
    counts = training.store.counts(table.settings.vocabulary) * 1.0
    counts[:_OWN] = 0
    frequencies = counts / max(counts.sum(), 1)
    weights = torch.from_numpy(_SMOOTHING / (_SMOOTHING + frequencies)).float()
    weights[:_OWN] = 0
    embedder = Embedder(table, token_weights=weights)
    objective = Word2Vec(table, session.job.arch == "cbow", options.window, options.negatives)
    kept = np.sqrt(options.subsample / np.maximum(frequencies, 1e-12))
    kept[:_OWN] = 0
    noise = np.cumsum(frequencies**0.75)
    trained, held = (
        own.buckets(options.batch_tokens, session.job.seed) for own in (training, aside)
    )
    batch = trained.batches(partial(_batch, training.store, kept, noise))
    validate = mean_loss(
        objective, held.batches(partial(_batch, aside.store, kept, noise)), len(held)
    )

    def save(folder: Path) -> None:
        session.saver(checkpoint, embedder)(folder)
        words = word_tokenizers.vocabulary(checkpoint.tokenizer)[_OWN:]
        vectors = WordVectors(words, table.tokens.weight[_OWN:].numpy(force=True))
        write_vectors(folder / VECTORS, vectors, with_header=options.format == "word2vec")

    return Plan(embedder, [Stage("word2vec", objective, batch, validate)], save)


def _new_model(session: Session) -> tuple[Embedder, Tokenizer]:
    if session.job.parent is None:
        shape = choose_shape("static", session.job)
        network, tokenizer = new_network(session, shape, Starting(tokenizer="words"))
        torch.nn.init.normal_(next(network.parameters()), std=0.02)
        return Embedder(network), tokenizer
    vectors = read_vectors(Path(session.job.parent))
    tokenizer = word_tokenizers.word_tokenizer(word for word in vectors.words if " " not in word)
    table = WordTable(TableSettings(tokenizer.get_vocab_size(), vectors.table.shape[1]))
    start_table(table, word_tokenizers.vocabulary(tokenizer), vectors)
    return Embedder(table), tokenizer


def _batch(
    store: TokenStore, kept: Doubles, noise: Doubles, passages: Longs, random: Random
) -> Batch:
    """Thinning comes first, as in word2vec, so that it widens the windows."""
    texts = [store[passage] for passage in passages]
    thinned = [text[random.random(len(text)) < kept[text]] for text in texts]
    rows = [text[start : start + _ROW] for text in thinned for start in range(0, len(text), _ROW)]
    words, mask = pad(rows or [texts[0][:1]])
    drawn = np.searchsorted(noise, random.random((len(words), _NOISE_WORDS)) * noise[-1])
    return Batch.of(sum(map(len, texts)), words, mask, drawn)
