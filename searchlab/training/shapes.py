"""New networks: their sizes, their tokenizers and their first weights."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from tokenizers import Tokenizer
from torch import nn

from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.generator_tokenizers import END_TOKEN
from searchlab.errors import UsageError
from searchlab.models.bert import Bert
from searchlab.models.bert_settings import BertSettings
from searchlab.models.encoder_decoder import RecurrentSettings, TransformerSettings
from searchlab.models.gpt import GptSettings
from searchlab.models.networks import Network, build_network
from searchlab.models.settings import (
    AwdLstmSettings,
    ElmoSettings,
    NetworkSettings,
    TableSettings,
    characters_of,
)
from searchlab.training.session import Session
from searchlab.training.train_request import SIZES, Job, Optimising, apply_settings, setting
from searchlab.training.word_vectors import WordVectors, read_vectors

Shape = TypeVar("Shape")
Built = TypeVar("Built", bound=nn.Module)


def _bert(vocabulary: int, layers: int, width: int, hidden: int, positions: int) -> BertSettings:
    return BertSettings(vocabulary, width, layers, width // 64, hidden, positions)


def _elmo(
    vocabulary: int, width: int, hidden: int, filters: tuple[int, ...], highways: int
) -> ElmoSettings:
    sized = tuple(enumerate(filters, 1))
    return ElmoSettings(vocabulary, width, hidden, characters=50, filters=sized, highways=highways)


_PAPERS_FILTERS = (32, 32, 64, 128, 256, 512, 1024)
# tiny, small and base. Each base is that of its paper, and so is ELMo's small.
SHAPES: dict[str, tuple[Any, ...]] = {
    "bert": (
        _bert(30000, 2, 256, 512, 256),
        _bert(30000, 4, 512, 2048, 512),
        _bert(30000, 12, 768, 3072, 512),
    ),
    "elmo": (
        replace(_elmo(30000, 128, 256, (16, 32, 64, 64, 80), 1), characters=20),
        _elmo(100_000, 128, 1024, _PAPERS_FILTERS, 1),
        replace(_elmo(800_000, 512, 4096, _PAPERS_FILTERS, 2), cell_clip=3, projection_clip=3),
    ),
    "static": (
        TableSettings(100_000, 128),
        TableSettings(200_000, 200),
        TableSettings(1_000_000, 300),
    ),
    "awd-lstm": (
        AwdLstmSettings(30_000, 192, 384, layers=2),
        AwdLstmSettings(30_000, 300, 768),
        AwdLstmSettings(60_000, 400, 1150),
    ),
    "gpt": (
        GptSettings(8000, 192, 4, 4, 768, 64, END_TOKEN),
        GptSettings(16_000, 384, 6, 6, 1536, 256, END_TOKEN),
        GptSettings(50_257, 768, 12, 12, 3072, 1024, END_TOKEN),
    ),
    "transformer": (
        TransformerSettings(8000, 256, 2, 4, 512),
        TransformerSettings(16_000, 256, 4, 4, 1024),
        TransformerSettings(37_000, 512, 6, 8, 2048),
    ),
    "recurrent": (
        RecurrentSettings(8000, 256, 256),
        RecurrentSettings(16_000, 256, 512),
        RecurrentSettings(50_000, 1000, 1000, layers=4),
    ),
}
_SETTABLE = {
    "vocabulary",
    "width",
    "hidden",
    "layers",
    "heads",
    "positions",
    "dropout",
    "characters",
    "highways",
    "convolutions",
    "cell",
    "attention",
    "bidirectional",
}


@dataclass(frozen=True)
class Starting(Optimising):
    tokenizer: str = setting("wordpiece", among=word_tokenizers.KINDS)
    vectors: str = ""  # a word2vec model, or a word2vec or GloVe file, that starts the word table
    freeze: bool = False  # the word table


def shape_names(arch: str) -> list[str]:
    names = {field.name for field in fields(SHAPES[arch][0])} & _SETTABLE
    return sorted(names - {"layers"} if arch == "static" else names)


def choose_shape(arch: str, job: Job, **defaults: object) -> Any:
    own = {name: job.settings[name] for name in shape_names(arch) if name in job.settings}
    shape = apply_settings(SHAPES[arch][SIZES.index(job.size or "tiny")], defaults | own)
    sizes = {name: getattr(shape, name) for name in shape_names(arch)}
    least = {"vocabulary": 16, "positions": 16}
    least |= dict.fromkeys(("dropout", "characters", "highways", "convolutions"), 0)
    for name, size in sizes.items():
        if isinstance(size, str | bool):
            continue
        if size < least.get(name, 1) or (name == "dropout" and size >= 1):
            raise UsageError(f"The setting {name} cannot be {size}.")
    if 0 < characters_of(shape) < 8:
        raise UsageError("The setting characters is at least 8, or 0 for a word table.")
    return shape


def new_network(
    session: Session, shape: NetworkSettings, options: Starting, texts: Iterable[str] | None = None
) -> tuple[Network, Tokenizer]:
    """Its tokenizer learns from the `texts`, or else from the session's corpus."""
    if options.vectors and characters_of(shape):
        raise UsageError("Word vectors start a word table, which ELMo has with --set characters=0.")
    kind = "words" if characters_of(shape) else options.tokenizer
    tokenizer = word_tokenizers.train_tokenizer(kind, texts or session.words(), shape.vocabulary)
    shape = replace(shape, vocabulary=tokenizer.get_vocab_size())
    words = [word_tokenizers.bare(token) for token in word_tokenizers.vocabulary(tokenizer)]
    vectors = read_vectors(Path(options.vectors), set(words)) if options.vectors else None
    if vectors:
        shape = _widened(shape, vectors.table.shape[1], session.job)
    if isinstance(shape, ElmoSettings) and shape.hidden <= shape.width:
        raise UsageError(f"ELMo's hidden size must be above its width, {shape.width}.")
    network = built(build_network, shape)
    if isinstance(network, Bert):
        network.apply(_as_in_the_paper)
    if vectors:
        start_table(network, words, vectors)
    return network, tokenizer


def built(build: Callable[[Shape], Built], shape: Shape) -> Built:
    width, heads = getattr(shape, "width", 0), getattr(shape, "heads", 1)
    if width % heads:
        raise UsageError(f"{heads} heads do not divide the width {width}; --set heads.")
    try:
        return build(shape)
    except RuntimeError:
        raise UsageError("A network of these sizes does not fit in memory.") from None


@torch.no_grad()
def start_table(network: Network, words: list[str], vectors: WordVectors) -> None:
    """A word that has no vector gets a random one of the same scale."""
    assert isinstance(network.tokens, nn.Embedding)
    table, known = network.tokens.weight, torch.from_numpy(vectors.table)
    table.normal_(std=known.square().mean().sqrt().item())
    rows = {word: row for row, word in enumerate(vectors.words)}
    places = [place for place, word in enumerate(words) if word in rows]
    table[places] = known[[rows[words[place]] for place in places]]


def _widened(shape: NetworkSettings, width: int, job: Job) -> NetworkSettings:
    if "width" in job.settings and shape.width != width:
        raise UsageError(f"The word vectors have the width {width}, not {shape.width}.")
    if isinstance(shape, BertSettings) and "heads" not in job.settings:
        shape = replace(shape, heads=max(n for n in range(1, shape.heads + 1) if width % n == 0))
    if isinstance(shape, ElmoSettings) and "hidden" not in job.settings:
        shape = replace(shape, hidden=max(shape.hidden, 2 * width))
    return replace(shape, width=width)


def _as_in_the_paper(module: nn.Module) -> None:
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear):
        nn.init.zeros_(module.bias)
