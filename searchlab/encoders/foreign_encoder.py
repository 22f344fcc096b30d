"""Cut and embed texts for a `ForeignModel`, which takes text where our modules take tokens.

The shard job hashes an input and counts its rows as tokens. So here an input is the text's bytes,
folded into a row for each token.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from searchlab.arrays import Floats, Ints
from searchlab.encoders.encoder import Batches, gathered
from searchlab.encoders.foreign import ForeignModel, running
from searchlab.encoders.hardware import choose_device, needing_memory
from searchlab.encoders.passages import Passage
from searchlab.encoders.token_batches import batch_by_tokens
from searchlab.encoders.windows import (
    is_mostly_known,
    joined,
    token_ends,
    token_spans,
    unknown_token,
    windows,
)
from searchlab.errors import SearchlabError, UsageError

# The tokens of a batch, with its padding: for each core of a CPU, and for a GPU. Attention needs
# this times the length of a text, so a long text goes alone.
_CORE_BUDGET, _MOST_CORES, _CUDA_BUDGET = 512, 16, 16384
_TABLE_BUDGET = 65536  # for a model that only looks its tokens up
_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class ForeignSplitter:
    def __init__(self, model: ForeignModel) -> None:
        self._model = model
        self._tokenizer = model.tokenizer
        prompts = [*model.prompts, *filter(None, model.library_model.prompts.values())]
        prompt = max(len(token_ends(self._tokenizer, text)) for text in prompts)
        frame = self._tokenizer.num_special_tokens_to_add(is_pair=False) + prompt
        self._room = max(model.max_tokens - frame, model.max_tokens // 2)

    def can_read(self, passage: Passage) -> bool:
        return self._is_known(_unfolded(passage.tokens))

    def blank(self) -> Passage:
        return Passage(np.zeros((1, 1), np.int32), 0, 0)

    def query(self, text: str) -> tuple[Ints | None, bool]:
        size = len(token_ends(self._tokenizer, text := text.strip()))
        return _folded(text, size) if size and self._is_known(text) else None, size > self._room

    def documents(self, documents: Sequence[tuple[str, str]]) -> Iterator[list[Passage]]:
        return map(list, self.cut(documents))

    def cut(self, documents: Iterable[tuple[str, str]]) -> Iterator[Iterator[Passage]]:
        return (self._passages(title, text) for title, text in documents)

    def _passages(self, title: str, text: str) -> Iterator[Passage]:
        whole = joined("", title, text)
        found = windows("", whole, text, token_spans(self._tokenizer, whole), self._room)
        for place, (heading, body, start, end) in enumerate(found):
            parts = [
                whole[rows[0, 0] : rows[-1, 1]] if len(rows) else "" for rows in (heading, body)
            ]
            read = f"{parts[0]} {parts[1].strip()}" if place else "".join(parts)
            yield Passage(_folded(read.strip(), len(heading) + len(body)), start, end)

    def _is_known(self, text: str) -> bool:
        if (tokenizer := self._model.own_tokenizer) is None:
            return True
        tokens = np.array(tokenizer.encode(text, add_special_tokens=False).ids)
        return is_mostly_known(tokens, unknown_token(tokenizer))


class ForeignEncoder:
    def __init__(self, model: ForeignModel, device: str, precision: str, for_queries: bool) -> None:
        if precision not in ("auto", *_TYPES):
            raise UsageError(f"The precision of {model.name} must be auto, {', '.join(_TYPES)}.")
        self.device = choose_device(device)
        self.precision = "fp32" if precision == "auto" else precision
        self._name = model.name
        self._budget = _token_budget(model, self.device)
        self._prompt = model.prompts.query if for_queries else model.prompts.document
        self._reads_only_text = model.library_model.modalities == ["text"]
        with needing_memory(self._name, self.device):
            library = model.library_model.to(self.device, _TYPES[self.precision])
        self._encode = library.encode_query if for_queries else library.encode_document
        self.dimensions: int = self._run(["a"]).shape[1]

    def encode(self, inputs: Sequence[Ints]) -> Floats:
        return gathered(self.batches(inputs), len(inputs), self.dimensions)

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        lengths = np.array([len(tokens) for tokens in inputs], np.int64)
        for rows in batch_by_tokens(lengths, self._budget):
            yield rows, self._run([_unfolded(inputs[row]) for row in rows])

    def encode_alone(self, tokens: Ints) -> Floats:
        vector: Floats = self._run([_unfolded(tokens)])[0]
        return vector

    def _run(self, texts: list[str]) -> Floats:
        """Unless told that it is text, the library would open a picture's path or address."""
        return self.run(texts if self._reads_only_text else [{"text": own} for own in texts])

    def run(self, inputs: Sequence[Any]) -> Floats:
        with running, needing_memory(self._name, self.device):
            found = self._encode(
                inputs,
                prompt=self._prompt,
                batch_size=len(inputs),
                show_progress_bar=False,
                convert_to_tensor=True,
            )
        vectors: Floats = torch.nn.functional.normalize(found.float()).numpy(force=True)
        if not np.isfinite(vectors).all():
            raise SearchlabError(f"The model {self._name} gives NaN in {self.precision}.")
        return vectors


class ForeignScorer:
    def __init__(self, model: ForeignModel) -> None:
        if model.library_model.num_labels != 1:
            raise SearchlabError(f"The model {model.name} does not give one score for a pair.")
        self._model, self._device = model, choose_device("auto")

    def __call__(self, query: str, passages: Sequence[str], threads: int | None) -> Floats:
        model, device = self._model, self._device
        lengths = [len(model.tokenizer.encode(query, passage)) for passage in passages]
        scores = np.empty(len(passages), np.float32)
        for rows in batch_by_tokens(np.array(lengths, np.int64), _token_budget(model, device)):
            pairs = [(query, passages[row]) for row in rows]
            with running, needing_memory(model.name, device):
                scores[rows] = model.library_model.predict(
                    pairs, batch_size=len(pairs), show_progress_bar=False, device=str(device)
                )
        return scores


def _token_budget(model: ForeignModel, device: torch.device) -> int:
    if not model.has_attention:
        return _TABLE_BUDGET
    cores = min(torch.get_num_threads(), _MOST_CORES)
    return _CUDA_BUDGET if device.type == "cuda" else _CORE_BUDGET * cores


def _folded(text: str, rows: int) -> Ints:
    data = text.encode()
    return np.frombuffer(data + bytes(-len(data) % (4 * rows)), np.int32).reshape(rows, -1)


def _unfolded(tokens: Ints) -> str:
    return tokens.tobytes().rstrip(b"\0").decode()
