"""A model that our own modules load. It runs in torch, in our kernels, or in ONNX."""

import logging
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path

from searchlab.arrays import Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.model_cache import cached_model
from searchlab.checkpoints.sentence_modules import MODULES
from searchlab.encoders.compute_options import CPU_FP32, FP32, INT8, ComputeOptions
from searchlab.encoders.encoder import FOREIGN, NATIVE, EmbeddingModel, Encoder
from searchlab.encoders.kernel_encoder import KernelEncoder, suits_kernel
from searchlab.encoders.onnx_encoder import OnnxEncoder, OnnxGraph
from searchlab.encoders.packed_bert import PackedBert, cached_weights
from searchlab.encoders.passages import TokenSplitter
from searchlab.encoders.stored_tensors import UnusualError
from searchlab.errors import UsageError
from searchlab.files import cached_folder
from searchlab.kernels.simd import HAS_AVX2

log = logging.getLogger(__name__)

_INT8_GRAPH = "int8.onnx"


class NativeModel(EmbeddingModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.name, checkpoint.folder)
        self._checkpoint = checkpoint
        self._fingerprint = cache(checkpoint.fingerprint)  # It hashes all the weights.
        self._load_graph = cache(partial(OnnxGraph, model=self.name))  # Its encoders share them.
        self._load_packed = cache(partial(PackedBert, checkpoint))
        # Only on the CPU, so that a job gives a card's memory back.
        self._last_on_cpu = lru_cache(maxsize=1)(partial(_torch_encoder, checkpoint))

    def fingerprint(self) -> str:
        return self._fingerprint()

    def stamp(self) -> str:
        return self._checkpoint.stamp()

    def kept(self) -> "NativeModel":
        """Hashing and loading it take longer than embedding a few documents."""
        return cached_model(NativeModel, self._checkpoint, version=self.stamp())

    def files(self) -> list[Path]:
        return self._checkpoint.files()

    @property
    def max_tokens(self) -> int:
        return self._checkpoint.max_tokens

    @property
    def backend(self) -> str:
        return NATIVE

    @property
    def first_backend(self) -> str:
        return FOREIGN if self._checkpoint.was_foreign else NATIVE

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
            if not HAS_AVX2:  # Our kernels need it.
                if not self._checkpoint.architecture.quantizes_in_onnx:
                    raise UsageError(
                        f"On a CPU without AVX2, int8 is too inexact for {self.name}; "
                        "use `fast=False`."
                    )
                in_fp32 = partial(self.encoder, options._replace(precision=FP32))
                return OnnxEncoder(
                    OnnxGraph(self._int8_graph(), self.name), INT8, options.threads, in_fp32
                )
        if options.device == "cpu":
            return self._last_on_cpu(options, for_queries)
        return _torch_encoder(self._checkpoint, options, for_queries)

    def query_encoder(self, fingerprint: str) -> Encoder[Ints]:
        return self._quick_encoder(fingerprint, threads=1, for_queries=True)

    def passage_encoder(self, fingerprint: str, threads: int | None) -> Encoder[Ints]:
        return self._quick_encoder(fingerprint, threads, for_queries=False)

    def prepare_queries(self, fingerprint: str) -> None:
        if self._checkpoint.architecture.exports and not self._packed_weights(fingerprint):
            self._graph(fingerprint, for_queries=True)

    def _quick_encoder(
        self, fingerprint: str, threads: int | None, for_queries: bool
    ) -> Encoder[Ints]:
        """In our kernel or else in ONNX, so that a search does not import torch."""
        in_torch = partial(self.encoder, CPU_FP32._replace(threads=threads), for_queries)
        if self._checkpoint.architecture.exports:
            with suppress(OSError):  # On a full disk nothing can be cached, and torch must do.
                if weights := self._packed_weights(fingerprint):
                    network, prompt = self._load_packed(weights), self._prompt(for_queries)
                    return KernelEncoder(self._checkpoint, network, prompt, threads)
                graph = self._load_graph(self._graph(fingerprint, for_queries))
                return OnnxEncoder(graph, FP32, threads, in_torch)
        return in_torch()

    def _prompt(self, for_queries: bool) -> str:
        return self._checkpoint.query_prompt if for_queries else self._checkpoint.document_prompt

    def _packed_weights(self, fingerprint: str) -> Path | None:
        """Its file in the cache, or None if our int16 kernel cannot run it."""
        with suppress(UnusualError):
            if suits_kernel(self._checkpoint):
                return cached_weights(self._checkpoint, fingerprint)
        return None

    def _graph(self, fingerprint: str, for_queries: bool) -> Path:
        """Its ONNX graph in the cache. Passages share the queries' if they are pooled alike."""
        checkpoint, prompt = self._checkpoint, self._prompt(for_queries)
        is_shared = checkpoint.unpooled(prompt) == checkpoint.unpooled(checkpoint.query_prompt)
        file, kind = ("query.onnx", "onnx") if is_shared else ("passage.onnx", "onnx-passage")

        def write(folder: Path) -> None:
            from searchlab.encoders.onnx_bert import write_bert_graph

            if not write_bert_graph(checkpoint, prompt, folder / file):
                log.info("Preparing %s for fast queries, which happens once.", self.name)
                from searchlab.encoders.onnx_export import export_graph

                export_graph(checkpoint, prompt, folder / file)

        return cached_folder(f"{kind}-{fingerprint}", write, [file, f"{file}.data"]) / file

    def _int8_graph(self) -> Path:
        def export(folder: Path) -> None:
            log.info("Preparing %s in int8, which happens once.", self.name)
            from searchlab.encoders.onnx_export import quantize_graph

            quantize_graph(self._graph(self.fingerprint(), for_queries=False), folder / _INT8_GRAPH)

        return cached_folder(f"int8-{self.fingerprint()}", export, [_INT8_GRAPH]) / _INT8_GRAPH


def _torch_encoder(
    checkpoint: Checkpoint, options: ComputeOptions, for_queries: bool
) -> Encoder[Ints]:
    from searchlab.encoders.torch_encoder import TorchEncoder

    device, precision, threads, *_ = options
    return TorchEncoder(checkpoint, device, precision, threads, for_queries)
