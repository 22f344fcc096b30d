"""A model that our own modules load. It runs in torch, in our integer kernels, or in ONNX."""

import logging
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from searchlab.arrays import Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.sentence_modules import MODULES
from searchlab.encoders.compute_options import CPU_FP32, FP32, INT8, ComputeOptions
from searchlab.encoders.encoder import EmbeddingModel, Encoder
from searchlab.encoders.onnx_encoder import OnnxEncoder, OnnxGraph
from searchlab.encoders.passages import TokenSplitter
from searchlab.errors import UsageError
from searchlab.files import cached_folder
from searchlab.jit import has_instructions

log = logging.getLogger(__name__)

_QUERY_GRAPH, _INT8_GRAPH = "query.onnx", "int8.onnx"


class NativeModel(EmbeddingModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.name, checkpoint.folder)
        self._checkpoint = checkpoint
        self._fingerprint = cache(checkpoint.fingerprint)  # It hashes all the weights.
        self._load_graph = cache(OnnxGraph)  # Queries and passages share one where they can.

    def fingerprint(self) -> str:
        return self._fingerprint()

    def stamp(self) -> str:
        return self._checkpoint.stamp()

    def files(self) -> list[Path]:
        return self._checkpoint.files()

    @property
    def max_tokens(self) -> int:
        return self._checkpoint.max_tokens

    @property
    def states_pooling(self) -> bool:
        return (self.folder / MODULES).exists() or self._checkpoint.is_bilm

    def native_checkpoint(self, purpose: str) -> Checkpoint:
        return self._checkpoint

    def splitter(self) -> TokenSplitter:
        return TokenSplitter(self._checkpoint)

    def encoder(self, options: ComputeOptions, for_queries: bool = False) -> Encoder[Ints]:
        if options.precision == INT8:
            if not self._checkpoint.architecture.is_transformer:
                raise UsageError(f"`fast=True` is for BERT-family models, and {self.name} is none.")
            if not has_instructions("avx512vnni"):  # Our int8 kernels need it.
                in_fp32 = partial(self.encoder, options._replace(precision=FP32))
                return OnnxEncoder(OnnxGraph(self._int8_graph()), INT8, options.threads, in_fp32)
        from searchlab.encoders.torch_encoder import TorchEncoder

        device, precision, threads, *_ = options
        return TorchEncoder(self._checkpoint, device, precision, threads, for_queries)

    def query_encoder(self, fingerprint: str) -> Encoder[Ints]:
        """In ONNX where it can be, so that a search does not import torch."""
        in_torch = partial(self.encoder, CPU_FP32, for_queries=True)
        with suppress(OSError):  # On a full disk the graph cannot be cached, and torch must do.
            if graph := self.prepare_queries(fingerprint):
                return OnnxEncoder(self._load_graph(graph), FP32, 1, in_torch)
        return in_torch()

    def passage_encoder(self, fingerprint: str, threads: int | None) -> Encoder[Ints]:
        in_torch = partial(self.encoder, CPU_FP32._replace(threads=threads))
        with suppress(OSError):
            if self._checkpoint.pools_prompt and (graph := self.prepare_queries(fingerprint)):
                return OnnxEncoder(self._load_graph(graph), FP32, threads, in_torch)
        return in_torch()

    def prepare_queries(self, fingerprint: str) -> Path | None:
        """The model's ONNX graph in the cache, if it can have one. Only making it needs torch."""
        checkpoint = self._checkpoint
        if not checkpoint.architecture.exports:
            return None

        def export(folder: Path) -> None:
            log.info("Preparing %s for fast queries, which happens once.", self.name)
            from searchlab.encoders.onnx_export import export_graph

            export_graph(checkpoint, checkpoint.query_prompt, folder / _QUERY_GRAPH)

        needed = [_QUERY_GRAPH, f"{_QUERY_GRAPH}.data"]
        return cached_folder(f"onnx-{fingerprint}", export, needed) / _QUERY_GRAPH

    def _int8_graph(self) -> Path:
        def export(folder: Path) -> None:
            log.info("Preparing %s in int8, which happens once.", self.name)
            from searchlab.encoders.onnx_export import export_int8_graph

            # If the prompt is pooled too, then queries and documents have the same graph.
            is_shared = self._checkpoint.pools_prompt
            graph = self.prepare_queries(self.fingerprint()) if is_shared else None
            export_int8_graph(self._checkpoint, graph, folder / _INT8_GRAPH)

        return cached_folder(f"int8-{self.fingerprint()}", export, [_INT8_GRAPH]) / _INT8_GRAPH
