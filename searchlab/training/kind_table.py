"""The table of kinds. A new kind of model is a file in kinds/, and a row here."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

from searchlab.errors import UsageError
from searchlab.training.context import TrainingContext, TrainingPlan
from searchlab.training.heads import HeadOptions
from searchlab.training.kinds import (
    train_bert,
    train_elmo,
    train_gpt,
    train_heads,
    train_retriever,
    train_translator,
    train_ulmfit,
    train_word2vec,
)
from searchlab.training.kinds.train_translator import AutoencoderOptions, TranslatorOptions
from searchlab.training.new_networks import network_settings, settable_sizes
from searchlab.training.train_request import TrainerOptions, TrainRequest, apply_settings


class Kind(NamedTuple):
    options: type[TrainerOptions]
    plan: Callable[[TrainingContext, Any], TrainingPlan]  # It takes an instance of `options`.
    presets: dict[str, str]  # for each `arch`, the default first, its row of PRESETS
    is_labelled: bool = False  # It reads examples, where the others read documents.


_BERTS = {"bert": "bert", "modernbert": "modernbert"}
_ENCODERS = _BERTS | {"elmo": "elmo", "static": "static"}
_WORD2VEC = dict.fromkeys(("skipgram", "cbow"), "static")
_CLASSIFIERS = dict.fromkeys(("lstm", "gru", "rnn", "cnn", "bert"), "static")
_TAGGERS = dict.fromkeys(("lstm", "gru", "rnn", "bert"), "static")
_SEQ2SEQ = {"transformer": "transformer", "rnn": "recurrent", "cnn": "recurrent"}

KINDS = {
    "retriever": Kind(train_retriever.RetrieverOptions, train_retriever.plan, _ENCODERS),
    "bert": Kind(train_bert.BertOptions, train_bert.plan, _BERTS),
    "elmo": Kind(train_elmo.ElmoOptions, train_elmo.plan, {"elmo": "elmo"}),
    "word2vec": Kind(train_word2vec.Word2VecOptions, train_word2vec.plan, _WORD2VEC),
    "classifier": Kind(HeadOptions, train_heads.plan_classifier, _CLASSIFIERS, True),
    "tagger": Kind(train_heads.TaggerOptions, train_heads.plan_tagger, _TAGGERS, True),
    "qa": Kind(train_heads.QaOptions, train_heads.plan_qa, {"bert": "static"}, True),
    "translator": Kind(TranslatorOptions, train_translator.plan_translator, _SEQ2SEQ, True),
    "autoencoder": Kind(AutoencoderOptions, train_translator.plan_autoencoder, _SEQ2SEQ),
    "gpt": Kind(train_gpt.GptOptions, train_gpt.plan, {"gpt": "gpt"}),
    "ulmfit": Kind(train_ulmfit.UlmfitOptions, train_ulmfit.plan, {"awd-lstm": "awd-lstm"}, True),
}


def choose_options(request: TrainRequest) -> TrainerOptions:
    """The kind's defaults, with the request's settings. A bad request fails here, at once."""
    name, arch, settings = request.kind, request.arch, request.settings
    if (kind := KINDS.get(name)) is None:
        raise UsageError(f"There is no kind '{name}', only {', '.join(KINDS)}.")
    if arch not in (None, *kind.presets):
        raise UsageError(f"The `arch=...` of {name} is {' or '.join(kind.presets)}, not '{arch}'.")
    if request.queries and name != "retriever":
        raise UsageError("`queries=...` and `qrels=...` are for a retriever.")
    if request.target_field and not kind.is_labelled:
        raise UsageError(f"{name} learns from text alone, so it takes no `target_field=...`.")
    defaults = kind.options.defaults(request)
    preset = kind.presets[arch or next(iter(kind.presets))]
    sizes = [] if request.parent else settable_sizes(preset)
    known = sorted([*(field.name for field in fields(defaults)), *sizes])
    if unknown := [key for key in settings if key not in known]:
        raise UsageError(f"There is no setting '{unknown[0]}' here, only {', '.join(known)}.")
    if not request.parent:
        network_settings(preset, request)  # It refuses impossible sizes.
    elif unused := {"tokenizer", "vectors"} & set(settings):
        raise UsageError(f"The model of `start_from=...` has its own {unused.pop()}.")
    return apply_settings(defaults, settings)
