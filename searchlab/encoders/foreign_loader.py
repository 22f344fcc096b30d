"""Load a model with sentence-transformers, and refuse what that library would load wrongly."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from searchlab.checkpoints.refusals import RefusedModelError
from searchlab.encoders.cancel_hooks import stop_between_layers
from searchlab.errors import SearchlabError

_USUAL_TOKENS = 512  # for a model that names no limit


def load_library_model(name: str, folder: Path, for_pairs: bool) -> Any:
    for pickled in folder.rglob("pytorch_model*.bin"):  # A pickle can run code.
        if not any(pickled.parent.glob("*.safetensors")):
            raise SearchlabError(f"{pickled} is pickled, and such weights are not loaded.")
    library = import_module("sentence_transformers")
    kind = library.CrossEncoder if for_pairs else library.SentenceTransformer
    try:
        with _quiet_loading():  # With no device named, it would take a GPU that we may not use.
            model = kind(str(folder), device="cpu", local_files_only=True, trust_remote_code=False)
    except Exception as error:  # It lets through the errors of every library below it.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise SearchlabError(f"sentence-transformers cannot load {name} ({cause}).") from None
    for module in transformers_in(model):
        for cause in _made_up_parts(module):
            raise RefusedModelError(name, cause)
    return stop_between_layers(model)


def token_limit(model: Any) -> int:
    limits = [model.max_seq_length]
    for module in transformers_in(model):
        options = [module.processing_kwargs.get(group) or {} for group in ("common", "text")]
        limits += module.document_length, *(group.get("max_length") for group in options)
    limit = min(filter(None, limits), default=math.inf)
    return int(limit) if limit < 1e6 else _USUAL_TOKENS


def transformers_in(model: Any) -> list[Any]:
    kind = import_module("sentence_transformers.base.modules").Transformer
    return [module for module in model.modules() if isinstance(module, kind)]


def _made_up_parts(module: Any) -> Iterator[str]:
    """transformers fills in what a folder lacks: weights at random, and an empty vocabulary."""
    skips_pooler = module.module_output_name == "token_embeddings"
    for name, weights in module.auto_model.named_parameters():
        is_loaded = getattr(weights, "_is_hf_initialized", False)  # It marks what it has read.
        if not is_loaded and not (skips_pooler and name.startswith("pooler.")):
            yield f"has no tensor '{name}', which its config.json calls for"
    tokenizer = module.tokenizer
    if tokenizer is not None and len(tokenizer) <= len(tokenizer.get_added_vocab()) + 1:
        yield "has no vocabulary for its tokenizer"


@contextmanager
def _quiet_loading() -> Iterator[None]:
    """Without transformers' progress bar and its table of missing weights."""
    logging = import_module("transformers").logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
