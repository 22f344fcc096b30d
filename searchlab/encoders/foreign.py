"""A model that our modules cannot load, run by sentence-transformers itself. It is given text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tokenizers import Tokenizer

from searchlab.arrays import Floats
from searchlab.checkpoints.model_files import Identified, reading_settings, wanted_files
from searchlab.checkpoints.refusals import RefusedModelError
from searchlab.checkpoints.sentence_modules import MODULES, Prompts, describe_folder, read_prompts
from searchlab.checkpoints.word_tokenizers import word_tokenizer
from searchlab.encoders.compute_options import AUTO, FP32, INT8, ComputeOptions
from searchlab.encoders.encoder import (
    FOREIGN,
    Batches,
    EmbeddingModel,
    Encoder,
    Passage,
    TextSplitter,
)
from searchlab.encoders.hardware import (
    FLOAT_TYPES,
    choose_device,
    needing_memory,
    require_finite,
    stop_between_layers,
)
from searchlab.encoders.image_encoder import ImageEncoder
from searchlab.encoders.token_batches import SerialRunner, token_budget
from searchlab.encoders.windows import (
    is_mostly_known,
    joined,
    token_ends,
    token_spans,
    unknown_token,
    windows,
)
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.parts import TextPart

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_CORES = 16  # that add to the tokens of a batch
_TABLE_BUDGET = 65536  # tokens in a batch, for a model that only looks its tokens up
_USUAL_TOKENS = 512  # for a model that names no limit
_LONGEST_SHAPE = 4  # CLIP enlarges a picture by its shorter side, and then keeps only the middle.
library_lock = Lock()  # Threads cannot share the library's tokenizers.


@dataclass(frozen=True)
class TextInput:
    text: str
    tokens: int

    def __len__(self) -> int:
        return self.tokens

    def tobytes(self) -> bytes:
        """Stored hashes are of the UTF-8, padded with NULs to a multiple of four bytes a token."""
        data = self.text.encode()
        return data + bytes(-len(data) % (4 * self.tokens))

    @property
    def for_model(self) -> str:
        """The hash cannot tell NULs at the end from its padding, so the model must not see them."""
        return self.text.rstrip("\0")


class ForeignModel(Identified, EmbeddingModel):
    def __init__(self, name: str, folder: Path, for_pairs: bool = False) -> None:
        super().__init__(name, folder)
        self._for_pairs = for_pairs

    def files(self) -> list[Path]:
        return wanted_files(self.folder)

    def splitter(self) -> "ForeignSplitter":
        return ForeignSplitter(self)

    def encoder(self, options: ComputeOptions, for_queries: bool = False) -> "ForeignEncoder":
        return ForeignEncoder(self, options, for_queries)

    def image_encoder(self, options: ComputeOptions) -> "ClipEncoder":
        return ClipEncoder(self.encoder(options), options.threads)

    @cached_property
    def library_model(self) -> Any:
        return _load_library_model(self.name, self.folder, self._for_pairs)

    @cached_property
    def prompts(self) -> Prompts:
        with reading_settings(self.name):
            return read_prompts(self.name, self.folder)

    @cached_property
    def max_tokens(self) -> int:
        limits = [self.library_model.max_seq_length]
        for module in _transformers_in(self.library_model):
            options = [module.processing_kwargs.get(group) or {} for group in ("common", "text")]
            limits += module.document_length, *(group.get("max_length") for group in options)
        limit = min(filter(None, limits), default=math.inf)
        return int(limit) if limit < 1e6 else _USUAL_TOKENS

    @property
    def backend(self) -> str:
        return FOREIGN

    @property
    def states_pooling(self) -> bool:
        return (self.folder / MODULES).exists() or self.reads_images

    @property
    def reads_images(self) -> bool:
        return bool(self.library_model.supports("image"))

    @cached_property
    def library_tokenizer(self) -> Tokenizer | None:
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
        return self.library_tokenizer or word_tokenizer([])

    def runner(self, device: torch.device) -> SerialRunner:
        """Attention needs a batch's tokens times a text's length, so a long text goes alone."""
        if not _transformers_in(self.library_model):
            return SerialRunner(device, _TABLE_BUDGET)
        cores = min(torch.get_num_threads(), _MOST_CORES) if device.type == "cpu" else 1
        return SerialRunner(device, cores * token_budget(device))

    def _settings(self) -> str:
        return describe_folder(self.folder, self.prompts)


class ForeignSplitter(TextSplitter[TextInput]):
    def __init__(self, model: ForeignModel) -> None:
        self._model = model
        self._tokenizer = model.tokenizer
        prompts = [*model.prompts, *filter(None, model.library_model.prompts.values())]
        prompt = max(len(token_ends(self._tokenizer, text)) for text in prompts)
        frame = self._tokenizer.num_special_tokens_to_add(is_pair=False) + prompt
        self._room = max(model.max_tokens - frame, model.max_tokens // 2)

    def split(self, parts: Iterable[TextPart]) -> Iterator[Iterator[Passage[TextInput]]]:
        return map(self._passages, parts)

    def can_read(self, passage: Passage[TextInput]) -> bool:
        return self._is_known(passage.input.for_model)

    def blank(self) -> Passage[TextInput]:
        return Passage(TextInput("\0", 1), 0, 0)

    def query(self, text: str) -> tuple[TextInput | None, bool]:
        size = len(token_ends(self._tokenizer, text := text.strip()))
        return TextInput(text, size) if size and self._is_known(text) else None, size > self._room

    def _passages(self, part: TextPart) -> Iterator[Passage[TextInput]]:
        whole = joined("", part.title, part.text)
        found = windows("", whole, part.text, token_spans(self._tokenizer, whole), self._room)
        for place, (heading, body, start, end) in enumerate(found):
            title, rest = (
                whole[rows[0, 0] : rows[-1, 1]] if len(rows) else "" for rows in (heading, body)
            )
            text = f"{title} {rest.strip()}" if place else title + rest
            yield Passage(TextInput(text.strip(), len(heading) + len(body)), start, end)

    def _is_known(self, text: str) -> bool:
        if (tokenizer := self._model.library_tokenizer) is None:
            return True
        tokens = np.array(tokenizer.encode(text, add_special_tokens=False).ids)
        return is_mostly_known(tokens, unknown_token(tokenizer))


class ForeignEncoder(Encoder[TextInput]):
    def __init__(self, model: ForeignModel, options: ComputeOptions, for_queries: bool) -> None:
        self._name = model.name
        self.precision = FP32 if options.precision == AUTO else options.precision
        if self.precision == INT8:
            raise UsageError(f"`fast=True` is for BERT-family models, and {model.name} is none.")
        if self.precision not in FLOAT_TYPES:
            known = ", ".join(FLOAT_TYPES)
            raise UsageError(f"The precision of {model.name} must be auto, {known}.")
        self._device = choose_device(options.device)
        self._runner = model.runner(self._device)
        self._prompt = model.prompts.query if for_queries else model.prompts.document
        self._reads_only_text = model.library_model.modalities == ["text"]
        with needing_memory(self._name, self._device):
            library = model.library_model.to(self._device, FLOAT_TYPES[self.precision])
        self._encode = library.encode_query if for_queries else library.encode_document
        self.dimensions = self.run([self._as_text("a")]).shape[1]

    def batches(self, inputs: Sequence[TextInput]) -> Batches:
        for places, rows in self._runner.batches(self._run_texts, inputs, None):
            yield places, np.array(rows)

    def _run_texts(self, inputs: list[TextInput]) -> list[Floats]:
        return list(self._run([self._as_text(item.for_model) for item in inputs]))

    def _as_text(self, text: str) -> Any:
        """Unless told that it is text, the library would open a picture's path or address."""
        return text if self._reads_only_text else {"text": text}

    def run(self, inputs: Sequence[Any]) -> Floats:
        """One batch, of inputs as the library takes them."""
        with needing_memory(self._name, self._device):
            return self._run(inputs)

    def _run(self, inputs: Sequence[Any]) -> Floats:
        with library_lock:
            found = self._encode(
                inputs,
                prompt=self._prompt,
                batch_size=len(inputs),
                show_progress_bar=False,
                convert_to_tensor=True,
                device=str(self._device),  # Another encoder of this model may have moved it.
            )
        vectors = torch.nn.functional.normalize(found.float()).numpy(force=True)
        return require_finite(vectors, self._name, self.precision)


class ClipEncoder(ImageEncoder):
    def __init__(self, encoder: ForeignEncoder, threads: int | None) -> None:
        super().__init__(encoder.dimensions, encoder.precision, threads)
        self._encoder = encoder

    def encode_images(self, images: list["Image"]) -> Floats:
        return self._encoder.run([{"image": _middle(image)} for image in images])


def _middle(image: "Image") -> "Image":
    longest = _LONGEST_SHAPE * min(image.size)
    left, top = (max(side - longest, 0) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))


def _load_library_model(name: str, folder: Path, for_pairs: bool) -> Any:
    """It refuses what that library would load wrongly."""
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
    for module in _transformers_in(model):
        for cause in _made_up_parts(module):
            raise RefusedModelError(name, cause)
    stop_between_layers(model)
    return model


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
