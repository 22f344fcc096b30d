"""Embed many passages with torch, on a GPU or on all the CPU's cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from searchlab.arrays import Floats, Ints, Longs
from searchlab.encoding.checkpoint import Checkpoint
from searchlab.encoding.hardware import choose_device, choose_precision
from searchlab.encoding.loading import load_embedder
from searchlab.encoding.passages import Splitter, pad
from searchlab.errors import SearchlabError
from searchlab.models.bert_settings import BertSettings

# On a CPU a batch's activations should stay in cache; a GPU wants all the work that it can get.
_TOKEN_BUDGETS = {"cpu": 512, "cuda": 16384}
_LSTM_BUDGETS = 16  # An LSTM takes only one token of each text at a time.
_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class TorchEncoder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        for_queries: bool = False,
    ) -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        is_bert = isinstance(checkpoint.network, BertSettings)
        if precision == "auto" and not is_bert:
            self.precision = "fp32"  # An LSTM's rounding builds up from word to word.
        self._budget = _TOKEN_BUDGETS[self.device.type] * (1 if is_bert else _LSTM_BUDGETS)
        self._name = checkpoint.name
        self._threads = threads or torch.get_num_threads()
        prompt = checkpoint.query_prompt if for_queries else checkpoint.document_prompt
        self._module = load_embedder(checkpoint, prompt).to(self.device)
        if self.precision in _HALF_TYPES:
            self._module.encoder.to(_HALF_TYPES[self.precision])
        elif self.precision == "int16":
            from searchlab.encoding.int16 import use_int16_products

            use_int16_products(self._module.encoder)
        self.dimensions: int = self._run([Splitter(checkpoint).words(["a", "a"])[0]]).shape[1]

    def encode(
        self, inputs: Sequence[Ints], on_tokens: Callable[[int], None] | None = None
    ) -> Floats:
        vectors = np.empty((len(inputs), self.dimensions), np.float32)
        lengths = np.array([len(tokens) for tokens in inputs], np.int64)
        batches = list(batch_by_tokens(lengths, self._budget))
        # A core with a batch of its own never waits for another, as cores that share one do. On a
        # GPU, the second stream prepares a batch while the first runs.
        streams = self._threads if self.device.type == "cpu" else 2
        with _single_threaded_operators(), ThreadPoolExecutor(streams) as pool:
            results = pool.map(lambda batch: self._run([inputs[row] for row in batch]), batches)
            try:
                for batch, result in zip(batches, results, strict=True):
                    vectors[batch] = result
                    if on_tokens:
                        on_tokens(int(lengths[batch].sum()))
            except torch.OutOfMemoryError:
                raise SearchlabError(
                    f"{self.device} ran out of memory; try --device cpu."
                ) from None
            finally:
                pool.shutdown(cancel_futures=True)
        if not np.isfinite(vectors).all():
            raise SearchlabError(f"The model {self._name} gives NaN in {self.precision}.")
        return vectors

    def encode_alone(self, tokens: Ints) -> Floats:
        """On the calling thread, and with no batch to change its rounding."""
        vector: Floats = self._run([tokens])[0]
        return vector

    @torch.inference_mode()
    def _run(self, inputs: list[Ints]) -> Floats:
        padded, real = pad(inputs)
        mask = None if real.all() else torch.from_numpy(real).to(self.device)
        vectors: Floats = self._module(torch.from_numpy(padded).to(self.device), mask).cpu().numpy()
        return vectors


def batch_by_tokens(lengths: Longs, budget: int) -> Iterator[Longs]:
    """Group inputs of like length, so that a padded batch has at most `budget` tokens."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        size = max(1, budget // int(lengths[longest_first[start]]))
        yield longest_first[start : start + size]
        start += size


@contextmanager
def _single_threaded_operators() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
