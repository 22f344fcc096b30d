"""Moved."""

from searchlab.models.encoder_decoder import EncoderDecoder as EncoderDecoder
from searchlab.models.encoder_decoder import TranslatorSettings as TranslatorSettings
from searchlab.models.encoder_decoder import load_translator as load_translator

translator_config = TranslatorSettings.to_config


def build_translator(settings: TranslatorSettings) -> EncoderDecoder:
    return settings.build()
