"""Build, load and save any of the translators."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from searchlab.models.encoder_decoder import (
    EncoderDecoder,
    RecurrentSettings,
    TransformerSettings,
    TranslatorSettings,
)
from searchlab.models.recurrent_translator import RecurrentTranslator
from searchlab.models.transformer_translator import TransformerTranslator
from searchlab.models.weights import load_module, read_tensors

_FAMILIES: dict[str, type[TranslatorSettings]] = {
    "transformer-translator": TransformerSettings,
    "recurrent-translator": RecurrentSettings,
}


def build_translator(settings: TranslatorSettings) -> EncoderDecoder:
    if isinstance(settings, TransformerSettings):
        return TransformerTranslator(settings)
    return RecurrentTranslator(settings)


def translator_config(settings: TranslatorSettings) -> dict[str, Any]:
    [name] = (name for name, family in _FAMILIES.items() if isinstance(settings, family))
    return {"model_type": name} | asdict(settings)


def load_translator(config: Mapping[str, Any], weights: Path) -> EncoderDecoder:
    family = _FAMILIES[config["model_type"]]
    settings = family(**{own.name: config[own.name] for own in fields(family)})
    return load_module(lambda: build_translator(settings), read_tensors(weights), {}, weights)
