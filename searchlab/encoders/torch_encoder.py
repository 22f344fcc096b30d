"""Embed many passages with torch, on a GPU or on all the CPU's cores."""

from collections.abc import Sequence
from contextlib import closing

import torch

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_for_embedding
from searchlab.encoders.compute_options import INT8
from searchlab.encoders.encoder import Batches, Encoder
from searchlab.encoders.hardware import (
    FLOAT_TYPES,
    choose_device,
    choose_precision,
    needing_memory,
    require_finite,
    stop_between_layers,
)
from searchlab.encoders.passages import TokenSplitter, pad
from searchlab.encoders.token_batches import BatchRunner, TaperingRunner

_LSTM_BUDGETS = 16  # An LSTM takes only one token of each text at a time.
_INTEGER_BUDGETS = 4
_INTEGER_BITS = {"int16": 16, "int8": 8}


class TorchEncoder(Encoder[Ints]):
    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        for_queries: bool = False,
    ) -> None:
        """int8 needs a CPU with AVX2."""
        self.device = choose_device(device)
        self.precision = INT8 if precision == INT8 else choose_precision(precision, self.device)
        is_transformer = checkpoint.architecture.is_transformer
        if precision == "auto" and not is_transformer:
            self.precision = "fp32"  # An LSTM's rounding builds up from word to word.
        self._runner = BatchRunner(self.device, 1 if is_transformer else _LSTM_BUDGETS)
        if is_transformer and self.precision in _INTEGER_BITS:
            self._runner = TaperingRunner(self.device, _INTEGER_BUDGETS)
        self._name = checkpoint.name
        self._threads = threads
        prompt = checkpoint.query_prompt if for_queries else checkpoint.document_prompt
        self._module = load_for_embedding(checkpoint, prompt)
        if self.precision in _INTEGER_BITS:
            from searchlab.encoders.integer_layers import embed_in_integers

            embed_in_integers(self._module, _INTEGER_BITS[self.precision])
        elif self.precision != "fp32":
            self._module.encoder.to(FLOAT_TYPES[self.precision])
        stop_between_layers(self._module)
        probe, _ = TokenSplitter(checkpoint).words(["a", "a"])
        with needing_memory(self._name, self.device):
            self._module.to(self.device)
            self.dimensions = len(self.encode_alone(probe))

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        with closing(self._runner.batches(self._run, inputs, self._threads)) as batches:
            for places, rows in batches:
                yield places, require_finite(rows, self._name, self.precision)

    def encode_alone(self, item: Ints) -> Floats:
        return self._run([item])[0]

    def encode_tokens(self, inputs: Sequence[Ints], threads: int | None) -> list[Floats]:
        """For each input, a unit row for each token, before pooling. It needs a float precision."""
        return self._runner.run(self._run_unpooled, inputs, threads)

    @torch.inference_mode()
    def _run(self, inputs: list[Ints]) -> list[Floats]:
        return list(self._module(*self._padded(inputs)).cpu().numpy())

    @torch.inference_mode()
    def _run_unpooled(self, inputs: list[Ints]) -> list[Floats]:
        states = torch.nn.functional.normalize(self._module.states(*self._padded(inputs)), dim=-1)
        return [
            rows[: len(tokens)] for rows, tokens in zip(states.cpu().numpy(), inputs, strict=True)
        ]

    def _padded(self, inputs: list[Ints]) -> tuple[torch.Tensor, torch.Tensor | None]:
        padded, real = pad(inputs)
        mask = None if real.all() else torch.from_numpy(real).to(self.device)
        return torch.from_numpy(padded).to(self.device), mask
