"""The folder of a model that writes text: its config, its tokenizer and its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from torch import Tensor

from searchlab.checkpoints.checkpoint_writer import write_json, write_tensors
from searchlab.checkpoints.generator_tokenizers import read_writing_tokenizer
from searchlab.errors import SearchlabError
from searchlab.models.settings import FORMAT_KEY, MODEL_FORMAT
from searchlab.models.weight_files import WEIGHTS
from searchlab.tasks.task import TaskFolder


def save_writer(
    folder: Path, config: dict[str, Any], tokenizer: Tokenizer, tensors: Mapping[str, Tensor]
) -> None:
    write_json(folder / "config.json", config | {FORMAT_KEY: MODEL_FORMAT})
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
    write_tensors(folder / WEIGHTS, tensors)


def read_tokenizer(folder: TaskFolder, vocabulary: int) -> Tokenizer:
    tokenizer = read_writing_tokenizer(folder.name, folder.path)
    if tokenizer.get_vocab_size() > vocabulary:
        raise SearchlabError(f"The tokenizer of {folder.name} has more tokens than the model.")
    return tokenizer
