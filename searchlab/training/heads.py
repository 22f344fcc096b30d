"""The model that a classifier, a tagger or an answerer starts as: an encoder and a head."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from tokenizers import Tokenizer

from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.model_files import read_json
from searchlab.errors import SearchlabError, UsageError
from searchlab.models.architectures import TASK_KEY
from searchlab.models.bert import read_published
from searchlab.models.embedder import Embedder
from searchlab.models.recurrent import RNNS
from searchlab.models.task_heads import (
    EncoderWithHead,
    HeadSettings,
    bert_head,
    build_head,
    stored_head,
)
from searchlab.models.word2vec import TableSettings, WordTable
from searchlab.tasks.encoder_task import EncoderTask, labels_in
from searchlab.tasks.task_table import kind_of
from searchlab.training.context import TrainingContext
from searchlab.training.data.labelled_data import LabelledData
from searchlab.training.new_networks import allocating, new_encoder
from searchlab.training.train_request import EpochOptions, TrainRequest, WordTableOptions, setting

log = logging.getLogger(__name__)

SomeTask = TypeVar("SomeTask", bound=EncoderTask)

MAX_LABELS = 10_000
_NEW_TABLE_SCALE = 0.1
_NEW_TABLE_WIDTH = 300
_SIZED_HEADS = (*RNNS, "cnn")  # They read the encoder's states, and have these sizes.
_HEAD_SIZES = ("hidden", "layers", "bidirectional")


@dataclass(frozen=True)
class HeadOptions(WordTableOptions, EpochOptions):
    rate: float = 2e-3  # the head's
    encoder_pace: float = 1.0  # the multiple of it that the encoder gets
    batch_tokens: int = setting(1024, least=16)
    validations: int = setting(10, least=1)
    freeze_first: float = setting(0.0, most=1)  # the share of the budget with the encoder frozen
    contextual: bool = True  # False takes only the parent's word table
    hidden: int = setting(128, least=1)  # cells in each direction, or filters of each size
    layers: int = setting(1, least=1)
    bidirectional: bool = True
    dropout: float = setting(0.5, most=0.99)
    word_dropout: float = setting(0.0, most=0.99)  # the share of words that a head does not see

    @classmethod
    def defaults(cls, request: TrainRequest) -> Self:
        """BERT's head fine-tunes it. Any other head reads a contextual model's frozen layers."""
        given = {name: value.lower() for name, value in request.settings.items()}
        encoder = None if given.get("contextual") == "false" else request.parent_checkpoint
        if _choose_arch(encoder, request) != "bert":
            sizes = {
                name: size for name, size in _parents_head(request).items() if name in _HEAD_SIZES
            }
            tokenizer = "words" if request.kind == "classifier" else cls.tokenizer
            freeze = encoder is not None and encoder.architecture.is_contextual
            return cls(tokenizer=tokenizer, freeze=freeze, **sizes)
        if not (encoder and encoder.architecture.has_bert_heads):
            raise UsageError(
                "BERT's head needs a BERT, with its layers; give `start_from='minilm'` or another."
            )
        if unused := sorted({*_HEAD_SIZES, "word_dropout"} & set(given)):
            raise UsageError(f"BERT's head has no setting {unused[0]}; another `arch=...` has.")
        if given.get("freeze") == "true":
            return cls(dropout=0.1)
        rate = 1e-4 * (384 / encoder.network.width) ** 1.5  # A wider network needs a lower rate.
        return cls(rate=rate, epochs=3, warmup=0.1, dropout=0.1, validations=6, batch_tokens=768)


def _choose_arch(encoder: Checkpoint | None, request: TrainRequest) -> str:
    if arch := request.arch or _parents_head(request).get("arch"):
        return str(arch)
    is_bert = encoder is not None and encoder.architecture.has_bert_heads
    return "bert" if is_bert or request.kind == "qa" else "lstm"


def _parents_config(parent: Checkpoint | None, kind: str) -> dict[str, Any]:
    """Empty, unless it has a head for this kind of task."""
    config: dict[str, Any] = read_json(parent.network_folder / "config.json", {}) if parent else {}
    return config if kind_of(config) == kind else {}


def _parents_head(request: TrainRequest) -> dict[str, Any]:
    """Its settings, if it has sizes. A model that is trained further keeps such a head."""
    config = _parents_config(request.parent_checkpoint, request.kind)
    head: dict[str, Any] = config.get(TASK_KEY, {}).get("head", {})
    return head if head.get("arch") in _SIZED_HEADS else {}


def labels_of(data: LabelledData, kind: str, parent: Checkpoint | None) -> list[str]:
    """The parent's labels if the data has no others, so that the parent's head still fits."""
    if kind == "qa":
        return ["start", "end"]
    examples = data.training + data.validation
    labels = sorted({label for example in examples for label in example.targets or ()})
    if not 2 <= len(labels) <= MAX_LABELS:
        raise SearchlabError(
            f"The field {data.fields.target!r} has {len(labels):,} distinct labels, and a model "
            f"tells from 2 to {MAX_LABELS:,} apart; see `target_field=...`."
        )
    if not (config := _parents_config(parent, kind)):
        return labels
    known = labels_in(config)
    if new := sorted(set(labels) - set(known)):
        log.warning("The label %.40r is new to the model, so its head starts afresh.", new[0])
        return labels
    return known


def new_task(
    task: type[SomeTask], context: TrainingContext, options: HeadOptions, data: LabelledData
) -> SomeTask:
    """Choose the encoder and the head."""
    labels = labels_of(data, task.kind, context.parent)
    checkpoint = context.parent
    if checkpoint is None or not options.contextual:
        checkpoint = context.new_checkpoint(partial(_word_table, context, options, data.texts()))
    arch = _choose_arch(checkpoint, context.request)
    if arch == "bert":
        head = bert_head(checkpoint.network, task.kind, len(labels))
        head = replace(head, dropout=options.dropout)
    else:
        sizes = options.hidden, options.layers, options.bidirectional
        dropouts = options.dropout, options.word_dropout
        head = HeadSettings(arch, len(labels), task.kind == "tagger", *sizes, *dropouts)
    return with_head(task, context, checkpoint, head, data, labels)


def with_head(
    task: type[SomeTask],
    context: TrainingContext,
    checkpoint: Checkpoint,
    head: HeadSettings,
    data: LabelledData,
    labels: Sequence[str],
) -> SomeTask:
    encoder = checkpoint.load_network()
    context.seed_layers()
    with allocating():
        module = EncoderWithHead(encoder, build_head(encoder, head))
    made = task(checkpoint, module, head, labels)
    made.fields = data.fields
    parent = context.parent
    if parent and not parent.is_bilm and parent.architecture == checkpoint.architecture:
        _inherit_head(made, parent)
    return made


def _word_table(
    context: TrainingContext, options: HeadOptions, texts: Iterable[str]
) -> tuple[Embedder, Tokenizer]:
    if parent := context.parent:
        if (words := parent.load_network().word_table) is None:
            raise UsageError(f"The model {parent.name} spells its words, and has no word table.")
        table = WordTable(TableSettings(*words.weight.shape))
        table.tokens.weight.data = words.weight.data
        embedder, tokenizer = Embedder(table), parent.tokenizer
    else:
        is_wide = context.request.kind == "classifier" and not context.request.size
        width = {"width": _NEW_TABLE_WIDTH} if is_wide else {}
        embedder, tokenizer = new_encoder(context, "static", options, texts, **width)
    # Any table gets one scale, so that one learning rate suits them all.
    weights = embedder.encoder.get_parameter("tokens.weight").data
    weights *= _NEW_TABLE_SCALE / weights.std().clamp(min=1e-9)
    return embedder, tokenizer


def _inherit_head(task: EncoderTask, parent: Checkpoint) -> None:
    """Copy the parent's head if it was for the same labels, and otherwise only BERT's pooler."""
    config = _parents_config(parent, task.kind)
    is_same = bool(config) and (task.kind == "qa" or labels_in(config) == task.labels)
    stored = read_published(parent.weights)
    for name, tensor in stored_head(task.module, task.kind, task.head).items():
        fits = name in stored and stored[name].shape == tensor.shape
        if fits and (is_same or name.startswith("pooler.")):
            tensor.copy_(stored[name])
