"""The shapes of the networks that embed text, as `config.json` has them. Needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from searchlab.errors import SearchlabError
from searchlab.models.bert_settings import BertSettings, bert_config, read_bert_settings

MODEL_FORMAT = 1
FORMAT_KEY = "searchlab_format"
TASK_KEY = "searchlab_task"  # what a model predicts, if it does more than embed


@dataclass(frozen=True)
class ElmoSettings:
    vocabulary: int
    width: int  # of one direction's projection
    hidden: int  # of its cells
    layers: int = 2
    skip: bool = True
    cell_clip: float = 0.0  # 0 is no clipping
    projection_clip: float = 0.0
    characters: int = 0  # for each word, with its two marks; 0 takes a word table instead
    character_width: int = 16
    filters: tuple[tuple[int, int], ...] = ()  # each one's size, and how many of it
    highways: int = 2
    activation: str = "relu"
    dropout: float = 0.1
    max_tokens: int = 256


@dataclass(frozen=True)
class TableSettings:
    """One vector for a word, whatever its context."""

    vocabulary: int
    width: int
    layers: int = 0
    max_tokens: int = 512


@dataclass(frozen=True)
class AwdLstmSettings:
    vocabulary: int
    width: int  # of the word vectors, and of the last layer
    hidden: int  # of the other layers
    layers: int = 3
    dropout: float = 0.3  # on the word vectors; the other kinds are in proportion
    max_tokens: int = 512


NetworkSettings = BertSettings | ElmoSettings | TableSettings | AwdLstmSettings
_OWN_FAMILIES: dict[str, type[ElmoSettings | TableSettings | AwdLstmSettings]] = {
    "awd-lstm": AwdLstmSettings,
    "elmo": ElmoSettings,
    "word-table": TableSettings,
}


def check_format(config: Mapping[str, Any], model: str) -> None:
    if config.get(FORMAT_KEY, 0) > MODEL_FORMAT:
        raise SearchlabError(
            f"The model {model} has format {config[FORMAT_KEY]}, and this searchlab reads up to "
            f"format {MODEL_FORMAT}; upgrade searchlab."
        )


def read_settings(config: Mapping[str, Any], model: str) -> NetworkSettings:
    """`model` names it in errors."""
    check_format(config, model)
    if (family := _OWN_FAMILIES.get(config.get("model_type", ""))) is None:
        return read_bert_settings(config, model)
    values = {field.name: config[field.name] for field in fields(family)}
    if "filters" in values:
        values["filters"] = tuple(map(tuple, values["filters"]))
    return family(**values)


def as_config(settings: NetworkSettings) -> dict[str, Any]:
    if isinstance(settings, BertSettings):
        return bert_config(settings) | {FORMAT_KEY: MODEL_FORMAT}
    [name] = (name for name, family in _OWN_FAMILIES.items() if isinstance(settings, family))
    return {"model_type": name, FORMAT_KEY: MODEL_FORMAT} | asdict(settings)


def read_bilm_options(options: Mapping[str, Any], vocabulary: int) -> ElmoSettings:
    """The `options.json` of AllenNLP and bilm-tf."""
    lstm, cnn = options["lstm"], options["char_cnn"]
    if cnn["activation"] not in ("relu", "tanh") or not options.get("bidirectional", True):
        raise ValueError("ELMo reads in both directions, with relu or tanh")
    return ElmoSettings(
        vocabulary=vocabulary,
        width=lstm["projection_dim"],
        hidden=lstm["dim"],
        layers=lstm["n_layers"],
        skip=lstm["use_skip_connections"],
        cell_clip=lstm.get("cell_clip") or 0,
        projection_clip=lstm.get("proj_clip") or 0,
        characters=cnn["max_characters_per_token"],
        character_width=cnn["embedding"]["dim"],
        filters=tuple(map(tuple, cnn["filters"])),
        highways=cnn["n_highway"],
        activation=cnn["activation"],
    )


def characters_of(settings: NetworkSettings) -> int:
    """How many characters spell a token; 0 for a network that reads only its number."""
    return settings.characters if isinstance(settings, ElmoSettings) else 0


def state_width(settings: NetworkSettings) -> int:
    """ELMo joins its two directions."""
    return settings.width * (2 if isinstance(settings, ElmoSettings) else 1)


def count_layers(settings: NetworkSettings) -> int:
    """Those that a network's `layers` gives, the words' own vectors among them."""
    return 2 if isinstance(settings, AwdLstmSettings) else settings.layers + 1
