"""A model that our modules cannot load, run by sentence-transformers itself."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from searchlab.arrays import Floats
from searchlab.encoding.checkpoint import Identified, read_json
from searchlab.encoding.tokenizing import word_tokenizer
from searchlab.errors import SearchlabError

SUFFIXES = ".json", ".safetensors", ".txt", ".model"
_USUAL_TOKENS = 512  # for a model that names no limit
running = Lock()  # Threads cannot share the library's tokenizers.


@dataclass(frozen=True)
class ForeignModel(Identified):
    name: str
    folder: Path
    for_pairs: bool

    def files(self) -> list[Path]:
        found = (path for path in self.folder.rglob("*") if path.suffix in SUFFIXES)
        return sorted(path for path in found if is_wanted(str(path.relative_to(self.folder))))

    @cached_property
    def library_model(self) -> Any:
        self._refuse_code()
        library = import_module("sentence_transformers")
        kind = library.CrossEncoder if self.for_pairs else library.SentenceTransformer
        try:
            # Unasked, it would take a GPU even under --device cpu.
            return kind(
                str(self.folder), device="cpu", local_files_only=True, trust_remote_code=False
            )
        except Exception as error:  # It lets through the errors of every library below it.
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise SearchlabError(
                f"sentence-transformers cannot load {self.name} ({cause})."
            ) from None

    @cached_property
    def sees_pictures(self) -> bool:
        return bool(self.library_model.supports("image"))

    @cached_property
    def max_tokens(self) -> int:
        limit = self.library_model.max_seq_length or math.inf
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

    def score_pairs(self, pairs: Sequence[tuple[str, str]], device: str) -> Floats:
        if self.library_model.num_labels != 1:
            raise SearchlabError(f"The model {self.name} does not give one score for a pair.")
        with running:
            scores = self.library_model.predict(pairs, show_progress_bar=False, device=device)
        return np.array(scores, np.float32)

    def _settings(self) -> str:
        names = " ".join(str(path.relative_to(self.folder)) for path in self.files())
        return hashlib.sha256(names.encode(errors="replace")).hexdigest()

    def _refuse_code(self) -> None:
        """A pickle can run code, and so can a module of the model's own."""
        for pickled in self.folder.rglob("pytorch_model*.bin"):
            if not any(pickled.parent.glob("*.safetensors")):
                raise SearchlabError(f"{pickled} is pickled, and such weights are not loaded.")
        for module in read_json(self.folder / "modules.json", []):
            if not module["type"].startswith("sentence_transformers."):
                raise SearchlabError(
                    f"The model {self.name} brings code of its own, which searchlab does not run."
                )


def is_wanted(file: str) -> bool:
    """Of a model's files, by its path in the folder: not hidden, nor for another runtime."""
    return file.endswith(SUFFIXES) and not file.startswith((".", "onnx/", "openvino/"))
