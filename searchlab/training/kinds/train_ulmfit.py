"""`train ulmfit` (Howard and Ruder, 2018): tune a language model on the text, then classify."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
from tokenizers import Tokenizer

from searchlab.arrays import Ints
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.errors import UsageError
from searchlab.models.awd_lstm import AwdLanguageModel, AwdLstm
from searchlab.models.embedder import Embedder
from searchlab.models.network import Network
from searchlab.models.task_heads import HeadSettings
from searchlab.tasks.classifier import Classifier
from searchlab.tasks.input_builder import InputBuilder
from searchlab.training import heads
from searchlab.training.context import TrainingContext, TrainingPlan, embedder_plan
from searchlab.training.data.labelled_data import LabelledData, read_labelled
from searchlab.training.kinds.train_gpt import stream_stage
from searchlab.training.kinds.train_heads import classification, part_of
from searchlab.training.new_networks import new_encoder
from searchlab.training.stage import Stage
from searchlab.training.train_request import EpochOptions, WordTableOptions, setting

_HEAD_WIDTH = 50
_ENOUGH_TO_CHOOSE = 200  # On fewer examples, the weights that validate best are only lucky.
_EARLY_SHARE = 0.05  # A head that has learnt the labels by heart passes no gradient down.
_SPECIAL_TOKENS = len(word_tokenizers.SPECIAL)


@dataclass(frozen=True)
class UlmfitOptions(EpochOptions):
    # The slanted triangle: a short rise from a 32nd of the peak, and a long fall back to it.
    rate: float = 5e-3
    warmup: float = setting(0.1, most=1)
    floor: float = setting(1 / 32, most=1)
    batch_tokens: int = setting(1024, least=16)
    discount: float = setting(2.6, least=1)  # Each LSTM's rate is that above it, over this.
    # The word vectors' multiple of the rate. Tied to the output, they are far larger than the rest.
    word_pace: float = 4.0
    gradual: bool = True  # False unfreezes every layer at once.
    language: float = setting(0.7, most=0.99)  # the language model's share of the budget
    language_epochs: float = 10.0
    epochs: float = 20.0
    length: int = setting(48, least=2)  # of the language model's examples


def plan(context: TrainingContext, options: UlmfitOptions) -> TrainingPlan:
    """With no labels, the result is a language model, from which a later run can start."""
    data = read_labelled(context, "classifier", needs_labels=False)
    checkpoint = context.new_checkpoint(partial(_first_model, context, data.texts()))
    if not data.training:
        encoder = checkpoint.load_network()
        stage = _language_stage(context, options, checkpoint, encoder, data)
        return embedder_plan(checkpoint, Embedder(encoder), [stage])
    labels = heads.labels_of(data, Classifier.kind, context.parent)
    head = HeadSettings("concat", len(labels), False, _HEAD_WIDTH, dropout=0.2)
    task = heads.with_head(Classifier, context, checkpoint, head, data, labels)
    stages = []
    if options.language:
        stage = _language_stage(context, options, checkpoint, task.module.encoder, data)
        stages.append(replace(stage, share=options.language))
    whole = replace(
        classification(context, options, task, data),
        share=1 - options.language,
        keeps_last=len(data.validation) < _ENOUGH_TO_CHOOSE,
    )
    layers = checkpoint.network.layers
    # The head, then the top LSTM too, and so on down to the word vectors.
    depths = range(layers + 2) if options.gradual else [layers + 1]
    early = min(_EARLY_SHARE, 1 / len(depths))
    for depth in depths:
        share = 1 - early * (len(depths) - 1) if depth > layers else early
        name = f"unfreezing {depth} of {layers + 1}"
        stages.append(part_of(whole, name, share, _lr_scales(layers, options, depth)))
    return TrainingPlan(task.module, stages, task.save)


def _lr_scales(layers: int, options: UlmfitOptions, deepest: int) -> Callable[[str], float]:
    """Discriminative rates: the lower a layer, the more general what it knows, and the slower."""

    def lr_scale(name: str) -> float:
        part, _, rest = name.partition("encoder.")[2].partition(".")
        if part == "tokens":
            return options.word_pace * (deepest > layers)
        depth = layers - int(rest.partition(".")[0]) if part == "lstms" else 0
        return options.discount**-depth * (depth <= deepest)

    return lr_scale


def _language_stage(
    context: TrainingContext,
    options: UlmfitOptions,
    checkpoint: Checkpoint,
    encoder: Network,
    data: LabelledData,
) -> Stage:
    input_builder = InputBuilder(checkpoint)
    opening, closing = input_builder.frames("")

    def stream(texts: list[str]) -> Ints:
        # Labelled files come sorted by label, and the end of the stream is kept aside.
        shuffled = (texts[n] for n in context.random(1).permutation(len(texts)))
        framed = ((opening, input_builder.located_tokens(text)[0], closing) for text in shuffled)
        return np.concatenate([opening[:0], *chain.from_iterable(framed)])

    tokens = stream(data.texts())
    dev_texts = [text for example in data.validation for text in example.texts]
    dev = stream(dev_texts) if context.request.dev else None
    objective = AwdLanguageModel(cast(AwdLstm, encoder))
    epochs = replace(options, epochs=options.language_epochs)
    return stream_stage(context, epochs, objective, tokens, dev, options.length)


def _first_model(context: TrainingContext, texts: list[str]) -> tuple[Embedder, Tokenizer]:
    parent = context.parent
    if parent is None:
        return new_encoder(context, "awd-lstm", WordTableOptions(tokenizer="words"), texts)
    if parent.architecture.pretraining != "ulmfit":
        raise UsageError(
            f"The model {parent.name} is no AWD-LSTM; `train ulmfit` on text makes one."
        )
    # The target's words join the vocabulary, each with the mean of the known words' vectors.
    new = word_tokenizers.train_tokenizer("words", texts, 2 * parent.network.vocabulary)
    vocabularies = (word_tokenizers.vocabulary(source) for source in (parent.tokenizer, new))
    words = chain.from_iterable(tokens[_SPECIAL_TOKENS:] for tokens in vocabularies)
    tokenizer = word_tokenizers.word_tokenizer(words)
    network = replace(parent.network, vocabulary=tokenizer.get_vocab_size()).build()
    weights = parent.load_network().state_dict()
    known = weights.pop("tokens.weight")
    network.load_state_dict(weights, strict=False)
    table = network.get_parameter("tokens.weight").data
    table[: len(known)], table[len(known) :] = known, known.mean(0)
    return Embedder(network), tokenizer
