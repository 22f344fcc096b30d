"""New networks: their sizes, their tokenizers and their first weights."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from tokenizers import Tokenizer
from torch import nn

from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.generator_tokenizers import END_TOKEN, train_writing_tokenizer
from searchlab.errors import UsageError
from searchlab.models.awd_lstm import AwdLstmSettings
from searchlab.models.bert import BertSettings
from searchlab.models.elmo import ElmoSettings
from searchlab.models.embedder import Embedder
from searchlab.models.gpt import GptSettings
from searchlab.models.modernbert import ModernBertSettings
from searchlab.models.recurrent_translator import RecurrentSettings
from searchlab.models.transformer_translator import TransformerSettings
from searchlab.models.word2vec import TableSettings
from searchlab.tasks.language_model import LanguageModel
from searchlab.tasks.task_table import load_task
from searchlab.tasks.translator import Translator
from searchlab.training.context import TrainingContext
from searchlab.training.data.word_vectors import WordVectors, read_vectors
from searchlab.training.train_request import SIZES, TrainRequest, WordTableOptions, apply_settings

SomeGenerator = TypeVar("SomeGenerator", LanguageModel, Translator)

# How many of ELMo's filters read one character, how many read two, and so on.
_TINY_FILTERS = tuple(enumerate((16, 32, 64, 64, 80), 1))
_FILTERS = tuple(enumerate((32, 32, 64, 128, 256, 512, 1024), 1))
_CLIPS: Any = {"cell_clip": 3, "projection_clip": 3}
# The sizes tiny, small and base. Each base is that of its paper, and so is ELMo's small.
PRESETS: dict[str, tuple[Any, ...]] = {
    "bert": (
        BertSettings(30000, 256, 2, 4, 512, 256),
        BertSettings(30000, 512, 4, 8, 2048, 512),
        BertSettings(30000, 768, 12, 12, 3072, 512),
    ),
    "modernbert": (
        ModernBertSettings(30000, 256, 3, 4, 384, 512),
        ModernBertSettings(30000, 384, 6, 6, 1152, 2048),
        ModernBertSettings(50_368, 768, 22, 12, 1152, 8192),
    ),
    "elmo": (
        ElmoSettings(30000, 128, 256, characters=20, filters=_TINY_FILTERS, highways=1),
        ElmoSettings(100_000, 128, 1024, characters=50, filters=_FILTERS, highways=1),
        ElmoSettings(800_000, 512, 4096, characters=50, filters=_FILTERS, highways=2, **_CLIPS),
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
# The numbers that a user may set, if the network has them, each with its least value.
_LEAST = (
    dict.fromkeys(("vocabulary", "positions"), 16)
    | dict.fromkeys(("width", "hidden", "layers", "heads"), 1)
    | dict.fromkeys(("dropout", "characters", "highways", "convolutions"), 0)
)
_CHOICES = ("cell", "attention", "bidirectional")


def settable_sizes(preset: str) -> list[str]:
    tiny = PRESETS[preset][0]
    names = {field.name for field in fields(tiny)} & {*_LEAST, *_CHOICES}
    return sorted(names if tiny.layers else names - {"layers"})


def network_settings(preset: str, request: TrainRequest, **defaults: object) -> Any:
    """The preset of the request's size, changed by the `defaults` and then by its settings."""
    names = settable_sizes(preset)
    given = {name: value for name, value in request.settings.items() if name in names}
    settings = apply_settings(
        PRESETS[preset][SIZES.index(request.size or "tiny")], defaults | given
    )
    sizes = {name: getattr(settings, name) for name in names if name in _LEAST}
    for name, size in sizes.items():
        if size < _LEAST[name] or (name == "dropout" and size >= 1):
            raise UsageError(f"The setting {name} cannot be {size}.")
    if 0 < sizes.get("characters", 0) < 8:
        raise UsageError("The setting characters is at least 8, or 0 for a word table.")
    return settings


def new_encoder(
    context: TrainingContext,
    preset: str,
    options: WordTableOptions,
    texts: Iterable[str] | None = None,
    **defaults: Any,
) -> tuple[Embedder, Tokenizer]:
    """Its tokenizer learns from the `texts`, or else from the corpus."""
    settings = network_settings(preset, context.request, **defaults)
    if options.vectors and settings.characters:
        cure = "`settings={'characters': 0}`"
        raise UsageError(f"Word vectors start a word table, which ELMo has with {cure}.")
    kind = "words" if settings.characters else options.tokenizer
    tokenizer = word_tokenizers.train_tokenizer(kind, texts or context.texts(), settings.vocabulary)
    settings = replace(settings, vocabulary=tokenizer.get_vocab_size())
    if not options.vectors:
        return Embedder(_build(settings)), tokenizer
    words = [word_tokenizers.bare(token) for token in word_tokenizers.vocabulary(tokenizer)]
    vectors = read_vectors(Path(options.vectors), set(words))
    width, given = vectors.table.shape[1], context.request.settings
    if "width" in given and settings.width != width:
        raise UsageError(f"The word vectors have the width {width}, not {settings.width}.")
    network = _build(settings.widened(width, fixed=given))
    fill_word_table(network.tokens, words, vectors)
    return Embedder(network), tokenizer


def open_generator(
    task: type[SomeGenerator],
    context: TrainingContext,
    settings: Any,
    tokenizer_kind: str,
    texts: Iterable[str],
) -> SomeGenerator:
    """The parent, or a new GPT or translator whose tokenizer has learned from the `texts`."""

    def save_new(folder: Path) -> None:
        tokenizer = train_writing_tokenizer(tokenizer_kind, texts, settings.vocabulary)
        context.seed_layers()
        module = _build(replace(settings, vocabulary=tokenizer.get_vocab_size()))
        task(module, tokenizer).save(folder)

    start = context.request.parent or str(context.workspace.prepared("start", save_new))
    return load_task(start, task)


def _build(settings: Any) -> Any:
    width, heads = settings.width, getattr(settings, "heads", 1)
    if width % heads:
        cure = "`settings={'heads': ...}`"
        raise UsageError(f"{heads} heads do not divide the width {width}; give {cure}.")
    with allocating():
        return settings.build()


@contextmanager
def allocating() -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        raise UsageError("A network of these sizes does not fit in memory.") from None


@torch.no_grad()
def fill_word_table(embedding: nn.Module, words: list[str], vectors: WordVectors) -> None:
    """A word that has no vector gets a random one of the same scale."""
    table, known = embedding.get_parameter("weight"), torch.from_numpy(vectors.table)
    table.normal_(std=known.square().mean().sqrt().item())
    rows = {word: row for row, word in enumerate(vectors.words)}
    places = [place for place, word in enumerate(words) if word in rows]
    table[places] = known[[rows[words[place]] for place in places]]
