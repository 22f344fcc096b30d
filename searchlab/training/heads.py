"""What training a classifier, a tagger and an answerer share: an encoder, a head, and stages."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from searchlab.arrays import Array, Ints
from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_files import read_json
from searchlab.errors import SearchlabError, UsageError
from searchlab.models.bert_settings import BertSettings
from searchlab.models.bert_weights import read_published
from searchlab.models.embedder import Embedder
from searchlab.models.head_weights import bert_head, stored_head
from searchlab.models.networks import load_network
from searchlab.models.recurrent import RNNS
from searchlab.models.settings import TASK_KEY, NetworkSettings, TableSettings
from searchlab.models.task_heads import Headed, HeadSettings, build_head
from searchlab.models.word2vec import WordTable
from searchlab.tasks.headed import HeadedTask, labels_in, unpacked
from searchlab.tasks.task_table import kind_of
from searchlab.training.labelled import Labelled, batches_of
from searchlab.training.session import Session
from searchlab.training.shapes import Starting, built, choose_shape, new_network
from searchlab.training.stage import Stage
from searchlab.training.train_request import InEpochs, Job, setting

log = logging.getLogger(__name__)

OwnTask = TypeVar("OwnTask", bound=HeadedTask)

MAX_LABELS = 10_000
IGNORED = -100  # a target that gives no loss
_NEW_TABLE_SCALE = 0.1
_NEW_TABLE_WIDTH = 300
_READERS = (*RNNS, "cnn")
_READERS_SIZES = ("hidden", "layers", "bidirectional")


@dataclass(frozen=True)
class Options(Starting, InEpochs):
    rate: float = setting(2e-3)  # the head's
    encoder_pace: float = setting(1.0)  # the multiple of it that the encoder gets
    batch_tokens: int = setting(1024, least=16)
    validations: int = setting(10, least=1)
    freeze_first: float = setting(0.0, most=1)  # the share of the budget with the encoder frozen
    contextual: bool = True  # False takes only the word table of --from
    hidden: int = setting(128, least=1)  # cells in each direction, or filters of each size
    layers: int = setting(1, least=1)
    bidirectional: bool = True
    dropout: float = setting(0.5, most=0.99)
    word_dropout: float = setting(0.0, most=0.99)  # the share of words that a head does not see


def defaults(job: Job) -> Options:
    """BERT's own head fine-tunes it. Another head reads a contextual model's frozen layers."""
    parent = read_checkpoint(job.parent, fetch_model(job.parent)) if job.parent else None
    network = parent.network if parent else None
    if job.settings.get("contextual", "").lower() == "false":
        network = None
    head = _parents_head(parent, job)
    if _choose_arch(network, head, job) != "bert":
        sizes = {name: head[name] for name in _READERS_SIZES if head.get("arch") in _READERS}
        tokenizer = "words" if job.kind == "classifier" else Options.tokenizer
        freeze = not isinstance(network, TableSettings | None)
        return Options(tokenizer=tokenizer, freeze=freeze, **sizes)
    if not isinstance(network, BertSettings):
        raise UsageError(
            "BERT's head needs a BERT, with its layers; give --from minilm or another."
        )
    if unused := sorted({*_READERS_SIZES, "word_dropout"} & set(job.settings)):
        raise UsageError(f"BERT's head has no setting {unused[0]}; another --arch has.")
    if job.settings.get("freeze", "").lower() == "true":
        return Options(dropout=0.1)
    # The wider the network, the less it bears.
    rate = 1e-4 * (384 / network.width) ** 1.5
    return Options(rate=rate, epochs=3, warmup=0.1, dropout=0.1, validations=6, batch_tokens=768)


def _choose_arch(network: NetworkSettings | None, parents_head: dict[str, Any], job: Job) -> str:
    if job.arch or parents_head.get("arch") in _READERS:
        return job.arch or str(parents_head["arch"])
    return "bert" if isinstance(network, BertSettings) or job.kind == "qa" else "lstm"


def _parents_config(parent: Checkpoint | None, kind: str) -> dict[str, Any]:
    """Empty, unless it has a head for this kind of task."""
    config: dict[str, Any] = read_json(parent.network_folder / "config.json", {}) if parent else {}
    return config if kind_of(config) == kind else {}


def _parents_head(parent: Checkpoint | None, job: Job) -> dict[str, Any]:
    """A model that is trained further for its own task keeps its kind of head."""
    return dict(_parents_config(parent, job.kind).get(TASK_KEY, {}).get("head", {}))


def labels_of(data: Labelled, kind: str, parent: Checkpoint | None) -> list[str]:
    """The parent's, if the data has no others, so that its head still fits."""
    labels = sorted(
        {own for example in data.training + data.aside for own in example.targets or ()}
    )
    if not 2 <= len(labels) <= MAX_LABELS:
        raise SearchlabError(
            f"The field {data.fields.target!r} has {len(labels):,} distinct labels, and a model "
            f"tells from 2 to {MAX_LABELS:,} apart; see --target-field."
        )
    if not (config := _parents_config(parent, kind)):
        return labels
    known = labels_in(config)
    if new := sorted(set(labels) - set(known)):
        log.warning("The label %.40r is new to the model, so its head starts afresh.", new[0])
        return labels
    return known


def new_task(
    task: type[OwnTask], session: Session, options: Options, data: Labelled, labels: Sequence[str]
) -> OwnTask:
    checkpoint = session.parent
    if checkpoint is None or not options.contextual:
        checkpoint = session.start(partial(_word_table, session, options, data.texts()))
    network = checkpoint.network
    arch = _choose_arch(network, _parents_head(session.parent, session.job), session.job)
    if arch == "bert":
        assert isinstance(network, BertSettings)
        head = replace(bert_head(network, task.kind, len(labels)), dropout=options.dropout)
    else:
        sizes = options.hidden, options.layers, options.bidirectional
        dropouts = options.dropout, options.word_dropout
        head = HeadSettings(arch, len(labels), task.kind == "tagger", *sizes, *dropouts)
    return headed_task(task, session, checkpoint, head, data, labels)


def headed_task(
    task: type[OwnTask],
    session: Session,
    checkpoint: Checkpoint,
    head: HeadSettings,
    data: Labelled,
    labels: Sequence[str],
) -> OwnTask:
    encoder = load_network(checkpoint.network, checkpoint.weights)
    session.seed_layers()
    module = Headed(encoder, built(partial(build_head, encoder), head))
    made = task(checkpoint, module, head, labels)
    made.fields = data.fields
    parent = session.parent
    if parent and not parent.is_bilm and type(parent.network) is type(checkpoint.network):
        _inherit_head(made, parent)
    return made


def _word_table(
    session: Session, options: Options, texts: Iterable[str]
) -> tuple[Embedder, Tokenizer]:
    if parent := session.parent:
        words = load_network(parent.network, parent.weights).tokens
        if not isinstance(words, nn.Embedding):
            raise UsageError(f"The model {parent.name} spells its words, and has no word table.")
        table = WordTable(TableSettings(*words.weight.shape))
        table.tokens.weight.data = words.weight.data
        tokenizer = parent.tokenizer
    else:
        is_wide = session.job.kind == "classifier" and not session.job.size
        width = {"width": _NEW_TABLE_WIDTH} if is_wide else {}
        shape = choose_shape("static", session.job, **width)
        own, tokenizer = new_network(session, shape, options, texts)
        assert isinstance(own, WordTable)
        table = own
    # Any table gets one scale, so that one learning rate suits them all.
    weights = table.tokens.weight.data
    weights *= _NEW_TABLE_SCALE / weights.std().clamp(min=1e-9)
    return Embedder(table), tokenizer


def _inherit_head(task: HeadedTask, parent: Checkpoint) -> None:
    """The parent's head, if it was for the same labels; otherwise only BERT's pooler."""
    config = _parents_config(parent, task.kind)
    is_same = bool(config) and (task.kind == "qa" or labels_in(config) == task.labels)
    stored = read_published(parent.weights)
    for name, tensor in stored_head(task.module, task.kind, task.head).items():
        fits = name in stored and stored[name].shape == tensor.shape
        if fits and (is_same or name.startswith("pooler.")):
            tensor.copy_(stored[name])


class LabelLoss(nn.Module):
    """For one label of a text, or one of each token."""

    def __init__(self, model: Headed) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor, labels: Tensor) -> Tensor:
        logits = self.model(tokens, mask, segments)
        return functional.cross_entropy(
            logits.flatten(0, -2), labels.flatten(), ignore_index=IGNORED
        )


def head_stage(
    session: Session,
    options: InEpochs,
    objective: nn.Module,
    inputs: Sequence[Ints],
    targets: Callable[[list[int]], Array],
    validate: Callable[[], float],
    measure: str,
) -> Stage:
    """All of it is trained, for all of the budget."""
    batch, count = batches_of(
        [len(own) for own in inputs],
        options.batch_tokens,
        session.job.seed,
        lambda numbers: (*unpacked([inputs[own] for own in numbers]), targets(numbers)),
    )
    most_steps = options.most_steps(count)
    return Stage("training", objective, batch, validate, most_steps=most_steps, measure=measure)


def part_of(stage: Stage, name: str, share: float, pace: Callable[[str], float]) -> Stage:
    steps = stage.most_steps and max(round(share * stage.most_steps), 1)
    return replace(stage, name=name, share=share * stage.share, most_steps=steps, pace=pace)


def thawing(stage: Stage, options: Options) -> list[Stage]:
    """The head learns first, so that its early errors do not disturb a pretrained encoder."""

    def paced(pace: float) -> Callable[[str], float]:
        return lambda name: pace if name.startswith("model.encoder.") else 1.0

    frozen = 1 if options.freeze else options.freeze_first
    parts = [("the head", frozen, paced(0)), ("training", 1 - frozen, paced(options.encoder_pace))]
    return [part_of(stage, *part) for part in parts if part[1]]
