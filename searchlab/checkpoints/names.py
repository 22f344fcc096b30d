"""How users name models: an alias, a Hugging Face name, a folder, or an endpoint's address."""

import os
from pathlib import Path

from searchlab.endpoints.address import is_endpoint, parse_endpoint
from searchlab.errors import UsageError
from searchlab.files import expand_home, refuse_address

DEFAULT_MODEL = "minilm"
DEFAULT_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_ANSWERER = "distilbert/distilbert-base-cased-distilled-squad"
DEFAULT_PICTURE_MODEL = "google/vit-base-patch16-224"
ALIASES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "granite": "ibm-granite/granite-embedding-small-english-r2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_BUILT_IN = {*ALIASES.values(), DEFAULT_CROSS_ENCODER, DEFAULT_ANSWERER, DEFAULT_PICTURE_MODEL}
# A model that `embed --train` keeps in an index is named this and its architecture.
TRAINED = "trained-"


def is_trained(name: str) -> bool:
    return name.startswith(TRAINED) and "/" not in name


def is_folder(name: str) -> bool:
    return name.startswith((".", "/", "~"))


def full_name(model: str | os.PathLike[str]) -> str:
    """One spelling for each model: its name on the hub, its folder's absolute path, or its address.

    A `Path` is a folder, and so is a name that starts with a dot, a slash or a tilde. A bare name
    is a folder only if `train` saved a model there, and never if it is one of searchlab's names.
    This looks at the disk, so it is for what a user types. A stored name is already full, and the
    server first compares a request's names with those that it offers.
    """
    refuse_address(model)
    if isinstance(model, str) and is_endpoint(model):
        return str(parse_endpoint(model))
    if isinstance(model, os.PathLike) or is_folder(model) or _is_saved_by_train(model):
        return str(expand_home(model).resolve())
    return ALIASES.get(model, model)


def refuse_endpoint(name: object) -> None:
    if is_endpoint(name):
        raise UsageError(
            "A model behind an endpoint can only embed or judge; this needs one from the hub or "
            "a folder."
        )


def short_name(name: str) -> str:
    return next((alias for alias, full in ALIASES.items() if full == name), name)


def hub_cache_folder(name: str) -> Path:
    """Where the hub's client keeps a model that it has downloaded."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]))


def _is_saved_by_train(name: str) -> bool:
    if ALIASES.get(name, name) in _BUILT_IN or is_trained(name):
        return False
    try:
        if b'"searchlab_format"' not in Path(name, "config.json").read_bytes():
            return False
    except (OSError, ValueError):
        return False
    # A stored ranker may mean the hub's model, which a new folder must not replace in silence.
    if (hub_cache_folder(name) / "snapshots").is_dir():
        raise UsageError(
            f"{name} names both a folder here and a downloaded model; write ./{name} for the "
            "folder, or rename it to use the other."
        )
    return True
