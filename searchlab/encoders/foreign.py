"""A model that our modules cannot load, run by sentence-transformers itself."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from tokenizers import Tokenizer

from searchlab.checkpoints.model_files import Identified, reading_settings, wanted_files
from searchlab.checkpoints.refusals import RefusedModelError
from searchlab.checkpoints.sentence_modules import Prompts, describe_folder, read_prompts
from searchlab.checkpoints.word_tokenizers import word_tokenizer
from searchlab.errors import SearchlabError

_USUAL_TOKENS = 512  # for a model that names no limit
running = Lock()  # Threads cannot share the library's tokenizers.


@dataclass(frozen=True)
class ForeignModel(Identified):
    name: str
    folder: Path
    for_pairs: bool

    def files(self) -> list[Path]:
        return wanted_files(self.folder)

    @cached_property
    def prompts(self) -> Prompts:
        with reading_settings(self.name):
            return read_prompts(self.name, self.folder)

    @cached_property
    def library_model(self) -> Any:
        from searchlab.encoders.cancel_hooks import stop_between_layers  # It imports torch.

        self._refuse_pickles()
        library = import_module("sentence_transformers")
        kind = library.CrossEncoder if self.for_pairs else library.SentenceTransformer
        try:
            with _quiet_loading():  # Unasked, it would take a GPU even under --device cpu.
                model = kind(
                    str(self.folder), device="cpu", local_files_only=True, trust_remote_code=False
                )
        except Exception as error:  # It lets through the errors of every library below it.
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise SearchlabError(
                f"sentence-transformers cannot load {self.name} ({cause})."
            ) from None
        for module in _transformers_in(model):
            for cause in _made_up_parts(module):
                raise RefusedModelError(self.name, cause)
        return stop_between_layers(model)

    @cached_property
    def has_attention(self) -> bool:
        return bool(_transformers_in(self.library_model))

    @cached_property
    def sees_pictures(self) -> bool:
        return bool(self.library_model.supports("image"))

    @cached_property
    def max_tokens(self) -> int:
        limits = [self.library_model.max_seq_length]
        for module in _transformers_in(self.library_model):
            options = [module.processing_kwargs.get(group) or {} for group in ("common", "text")]
            limits += module.document_length, *(group.get("max_length") for group in options)
        limit = min(filter(None, limits), default=math.inf)
        return int(limit) if limit < 1e6 else _USUAL_TOKENS

    @cached_property
    def own_tokenizer(self) -> Tokenizer | None:
        """It neither pads nor cuts. Some models have none that says where its tokens are."""
        theirs = getattr(self.library_model, "tokenizer", None)
        theirs = getattr(theirs, "backend_tokenizer", theirs)
        if not isinstance(theirs, Tokenizer):
            return None
        tokenizer = Tokenizer.from_str(theirs.to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """For cutting passages."""
        return self.own_tokenizer or word_tokenizer([])

    def _settings(self) -> str:
        return describe_folder(self.folder, self.prompts)

    def _refuse_pickles(self) -> None:
        """A pickle can run code."""
        for pickled in self.folder.rglob("pytorch_model*.bin"):
            if not any(pickled.parent.glob("*.safetensors")):
                raise SearchlabError(f"{pickled} is pickled, and such weights are not loaded.")


def _transformers_in(model: Any) -> list[Any]:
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
