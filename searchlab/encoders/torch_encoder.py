"""Embed many passages with torch, on a GPU or on all the CPU's cores."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.encoders.cancel_hooks import stop_between_layers
from searchlab.encoders.encoder import Batches, gathered
from searchlab.encoders.hardware import choose_device, choose_precision, needing_memory
from searchlab.encoders.passages import Splitter, pad
from searchlab.encoders.token_batches import Streams
from searchlab.errors import SearchlabError
from searchlab.models.bert_settings import BertSettings

_LSTM_BUDGETS = 16  # An LSTM takes only one token of each text at a time.
_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_INTEGER_BITS = {"int16": 16, "int8": 8}


class TorchEncoder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        for_queries: bool = False,
        in_int8: bool = False,
    ) -> None:
        """`in_int8` is for a CPU with VNNI, and overrides the precision."""
        self.device = choose_device(device)
        self.precision = "int8" if in_int8 else choose_precision(precision, self.device)
        is_bert = isinstance(checkpoint.network, BertSettings)
        if precision == "auto" and not is_bert:
            self.precision = "fp32"  # An LSTM's rounding builds up from word to word.
        self._streams = Streams(self.device, 1 if is_bert else _LSTM_BUDGETS)
        self._name = checkpoint.name
        self._threads = threads
        prompt = checkpoint.query_prompt if for_queries else checkpoint.document_prompt
        self._module = load_embedder(checkpoint, prompt)
        if self.precision in _HALF_TYPES:
            self._module.encoder.to(_HALF_TYPES[self.precision])
        elif self.precision in _INTEGER_BITS:
            from searchlab.encoders.integer_layers import use_integer_products

            use_integer_products(self._module.encoder, _INTEGER_BITS[self.precision])
        stop_between_layers(self._module)
        probe, _ = Splitter(checkpoint).words(["a", "a"])
        with needing_memory(self._name, self.device):
            self._module.to(self.device)
            self.dimensions: int = len(self.encode_alone(probe))

    def encode(self, inputs: Sequence[Ints]) -> Floats:
        return gathered(self.batches(inputs), len(inputs), self.dimensions)

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        with closing(self._streams.batches(self._run, inputs, self._threads)) as batches:
            for places, rows in batches:
                if not np.isfinite(vectors := np.array(rows, np.float32)).all():
                    raise SearchlabError(f"The model {self._name} gives NaN in {self.precision}.")
                yield places, vectors

    def encode_alone(self, tokens: Ints) -> Floats:
        """On the calling thread, and with no batch to change its rounding."""
        return self._run([tokens])[0]

    def encode_tokens(self, inputs: Sequence[Ints], threads: int | None) -> list[Floats]:
        """For each input, a unit row for each token: the states that the model would pool."""
        return self._streams.run(self._run_unpooled, inputs, threads)

    @torch.inference_mode()
    def _run(self, inputs: list[Ints]) -> list[Floats]:
        return list(self._module(*self._padded(inputs)).cpu().numpy())

    @torch.inference_mode()
    def _run_unpooled(self, inputs: list[Ints]) -> list[Floats]:
        states = torch.nn.functional.normalize(self._module.states(*self._padded(inputs)), dim=-1)
        return [
            own[: len(tokens)] for own, tokens in zip(states.cpu().numpy(), inputs, strict=True)
        ]

    def _padded(self, inputs: list[Ints]) -> tuple[torch.Tensor, torch.Tensor | None]:
        padded, real = pad(inputs)
        mask = None if real.all() else torch.from_numpy(real).to(self.device)
        return torch.from_numpy(padded).to(self.device), mask
