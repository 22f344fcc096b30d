"""Moved."""

from searchlab.models.gpt import Gpt as Gpt
from searchlab.models.gpt import GptSettings as GptSettings

read_gpt_settings = GptSettings.from_config
gpt_config = GptSettings.to_config
load_gpt = GptSettings.load
published_gpt = Gpt.stored_weights
