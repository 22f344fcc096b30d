"""`train ulmfit` (Howard and Ruder, 2018): tune a language model on the text, then classify."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from tokenizers import Tokenizer

from searchlab.arrays import Ints
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.errors import UsageError
from searchlab.models.awd_lstm import AwdLanguageModel, AwdLstm
from searchlab.models.embedder import Embedder
from searchlab.models.networks import load_network
from searchlab.models.settings import AwdLstmSettings
from searchlab.models.task_heads import HeadSettings
from searchlab.tasks.classifier import Classifier
from searchlab.tasks.framer import Framer
from searchlab.training import heads
from searchlab.training.kinds import train_classifier
from searchlab.training.labelled import Labelled, read_labelled
from searchlab.training.session import Plan, Session
from searchlab.training.shapes import Starting, choose_shape, new_network
from searchlab.training.stage import Stage
from searchlab.training.token_stream import stream_stage
from searchlab.training.train_request import InEpochs, Job, setting

_HEAD_WIDTH = 50
_ENOUGH_TO_CHOOSE = 200  # On fewer examples, the weights that validate best are only lucky.
_EARLY_SHARE = 0.05  # A head that has learnt the labels by heart passes no gradient down.
_OWN = len(word_tokenizers.SPECIAL)


@dataclass(frozen=True)
class Options(InEpochs):
    # The slanted triangle: a short rise from a 32nd of the peak, and a long fall back to it.
    rate: float = setting(5e-3)
    warmup: float = setting(0.1, most=1)
    floor: float = setting(1 / 32, most=1)
    batch_tokens: int = setting(1024, least=16)
    discount: float = setting(2.6, least=1)  # Each LSTM's rate is that above it, over this.
    # The word vectors' multiple of the rate. Tied to the output, they are far larger than the rest.
    word_pace: float = setting(4.0)
    gradual: bool = True  # False unfreezes every layer at once.
    language: float = setting(0.7, most=0.99)  # the language model's share of the budget
    language_epochs: float = setting(10.0)
    epochs: float = setting(20.0)
    length: int = setting(48, least=2)  # of the language model's examples


def defaults(job: Job) -> Options:
    return Options()


def plan(session: Session, options: Options) -> Plan:
    """With no labels, the result is a language model, for a later --from."""
    data = read_labelled(session, "classifier", needs_labels=False)
    checkpoint = session.start(partial(_first_model, session, data.texts()))
    if not data.training:
        encoder = load_network(checkpoint.network, checkpoint.weights)
        embedder = Embedder(encoder)
        stage = _language_stage(session, options, checkpoint, encoder, data)
        return Plan(embedder, [stage], session.saver(checkpoint, embedder))
    labels = heads.labels_of(data, Classifier.kind, session.parent)
    head = HeadSettings("concat", len(labels), False, _HEAD_WIDTH, dropout=0.2)
    task = heads.headed_task(Classifier, session, checkpoint, head, data, labels)
    stages = []
    if options.language:
        stage = _language_stage(session, options, checkpoint, task.module.encoder, data)
        stages.append(replace(stage, share=options.language))
    whole = replace(
        train_classifier.stage(session, options, task, data),
        share=1 - options.language,
        keeps_last=len(data.aside) < _ENOUGH_TO_CHOOSE,
    )
    layers = checkpoint.network.layers
    # The head, then the top LSTM too, and so on down to the word vectors.
    depths = range(layers + 2) if options.gradual else [layers + 1]
    early = min(_EARLY_SHARE, 1 / len(depths))
    for depth in depths:
        share = 1 - early * (len(depths) - 1) if depth > layers else early
        name = f"unfreezing {depth} of {layers + 1}"
        stages.append(heads.part_of(whole, name, share, _paces(layers, options, depth)))
    return Plan(task.module, stages, task.save)


def _paces(layers: int, options: Options, deepest: int) -> Callable[[str], float]:
    """Discriminative rates: the lower a layer, the more general what it knows, and the slower."""

    def pace(name: str) -> float:
        part, _, rest = name.partition("encoder.")[2].partition(".")
        if part == "tokens":
            return options.word_pace * (deepest > layers)
        depth = layers - int(rest.partition(".")[0]) if part == "lstms" else 0
        return options.discount**-depth * (depth <= deepest)

    return pace


def _language_stage(
    session: Session, options: Options, checkpoint: Checkpoint, encoder: object, data: Labelled
) -> Stage:
    assert isinstance(encoder, AwdLstm)
    framer = Framer(checkpoint)
    opening, closing = framer.frames("")

    def stream(texts: list[str]) -> Ints:
        # Labelled files come sorted by label, and the end of the stream is kept aside.
        shuffled = (texts[n] for n in session.random(1).permutation(len(texts)))
        framed = ((opening, framer.located_tokens(own)[0], closing) for own in shuffled)
        return np.concatenate([opening[:0], *chain.from_iterable(framed)])

    tokens = stream(data.texts())
    dev = stream([text for own in data.aside for text in own.texts]) if session.job.dev else None
    own = replace(options, epochs=options.language_epochs)
    return stream_stage(session, own, AwdLanguageModel(encoder), tokens, dev, options.length)


def _first_model(session: Session, texts: list[str]) -> tuple[Embedder, Tokenizer]:
    parent = session.parent
    if parent is None:
        shape = choose_shape("awd-lstm", session.job)
        network, tokenizer = new_network(session, shape, Starting(tokenizer="words"), texts)
        return Embedder(network), tokenizer
    if not isinstance(parent.network, AwdLstmSettings):
        raise UsageError(
            f"The model {parent.name} is no AWD-LSTM; `train ulmfit` on text makes one."
        )
    # The target's words join the vocabulary, each with the mean of the known words' vectors.
    new = word_tokenizers.train_tokenizer("words", texts, 2 * parent.network.vocabulary)
    words = (
        word for own in (parent.tokenizer, new) for word in word_tokenizers.vocabulary(own)[_OWN:]
    )
    tokenizer = word_tokenizers.word_tokenizer(words)
    network = AwdLstm(replace(parent.network, vocabulary=tokenizer.get_vocab_size()))
    weights = load_network(parent.network, parent.weights).state_dict()
    known = weights.pop("tokens.weight")
    network.load_state_dict(weights, strict=False)
    network.tokens.weight.data[:] = known.mean(0)
    network.tokens.weight.data[: len(known)] = known
    return Embedder(network), tokenizer
