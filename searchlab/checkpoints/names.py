"""How users name models: an alias, a Hugging Face name, or a folder."""

import os
from pathlib import Path

from searchlab.files import expand_home

DEFAULT_MODEL = "minilm"
DEFAULT_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_ANSWERER = "distilbert/distilbert-base-cased-distilled-squad"
DEFAULT_PICTURE_MODEL = "google/vit-base-patch16-224"
ALIASES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# A model that `embed --train` keeps in an index is named this and its architecture.
TRAINED = "trained-"


def is_trained(name: str) -> bool:
    return name.startswith(TRAINED) and "/" not in name


def is_folder(name: str) -> bool:
    return name.startswith((".", "/", "~"))


def full_name(name: str) -> str:
    """One spelling for each model: its name on the hub, or its folder's absolute path."""
    return str(expand_home(name).resolve()) if is_folder(name) else ALIASES.get(name, name)


def given_name(model: str | os.PathLike[str]) -> str:
    """A `Path` is a folder, and so is a bare name such as that of `train -o NAME`."""
    is_here = isinstance(model, os.PathLike) or Path(model, "config.json").exists()
    return str(expand_home(model).resolve()) if is_here else full_name(str(model))


def short_name(name: str) -> str:
    return next((alias for alias, full in ALIASES.items() if full == name), name)
