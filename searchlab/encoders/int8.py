"""`--fast`: embed in 8-bit integers, by our kernels where they run and else by ONNX Runtime."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.backends import AnyModel, encoder_for
from searchlab.encoders.encoder import Batches, Encoder, gathered
from searchlab.encoders.onnx_encoder import GRAPH_TOKENS, OnnxEncoder
from searchlab.encoders.precision import FP32, INT8
from searchlab.errors import UsageError
from searchlab.files import cached_folder
from searchlab.jit import has_instructions
from searchlab.models.bert_settings import BertSettings

log = logging.getLogger(__name__)

_GRAPH = "int8.onnx"


def int8_encoder(model: AnyModel, fingerprint: str, threads: int) -> Encoder:
    if not isinstance(model, Checkpoint) or not isinstance(model.network, BertSettings):
        raise UsageError(f"--fast is for BERT-family models, and {model.name} is none.")
    from searchlab.encoders.torch_encoder import TorchEncoder

    if has_instructions("avx512vnni"):
        return TorchEncoder(model, "cpu", threads=threads, in_int8=True)
    return OnnxInt8Encoder(model, fingerprint, threads)


class OnnxInt8Encoder:
    """Activations are scaled for each input alone, so a vector depends on no other text."""

    precision = INT8

    def __init__(self, model: Checkpoint, fingerprint: str, threads: int) -> None:
        def make(folder: Path) -> None:
            log.info("Preparing %s in int8, which happens once.", model.name)
            from searchlab.encoders.onnx_export import export_int8

            export_int8(model, fingerprint, folder / _GRAPH)

        self._session = OnnxEncoder(cached_folder(f"int8-{fingerprint}", make, [_GRAPH]) / _GRAPH)
        self._model, self._threads = model, threads
        self.dimensions = self._session.dimensions

    def encode(self, inputs: Sequence[Ints]) -> Floats:
        return gathered(self.batches(inputs), len(inputs), self.dimensions)

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        is_long = np.array([len(tokens) > GRAPH_TOKENS for tokens in inputs], bool)
        short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
        pool = ThreadPoolExecutor(self._threads)
        try:
            vectors = pool.map(
                self._session.encode_alone, [inputs[place] for place in short.tolist()]
            )
            for place, vector in zip(short, vectors, strict=True):
                yield np.array([place]), vector[None]
        finally:
            pool.shutdown(cancel_futures=True)
        if len(long):
            with closing(
                self._long_encoder.batches([inputs[place] for place in long.tolist()])
            ) as batches:
                yield from ((long[places], rows) for places, rows in batches)

    @cached_property
    def _long_encoder(self) -> Encoder:
        return encoder_for(self._model, "cpu", FP32, self._threads)
