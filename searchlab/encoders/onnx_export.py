"""Export a model to ONNX, and check the export against the module."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch

from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_for_embedding
from searchlab.encoders.onnx_encoder import GRAPH_TOKENS, OnnxGraph, import_runtime
from searchlab.errors import SearchlabError


def export_graph(checkpoint: Checkpoint, prompt: str, path: Path) -> None:
    module = load_for_embedding(checkpoint, prompt)
    shortest = module.unpooled + 2
    length = torch.export.Dim("length", min=2, max=checkpoint.outline.max_tokens)
    # The exporter warns of packages and features that have nothing to do with this model.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.zeros(1, shortest + 1, dtype=torch.int64),),
            path,
            input_names=["tokens"],
            dynamic_shapes=({1: length},),
            opset_version=20,
            external_data=True,  # ONNX Runtime then maps the weights, and no size limit applies.
            verbose=False,
        )
    exported = OnnxGraph(path, checkpoint.name)
    random = np.random.default_rng(0)
    longest = max(min(checkpoint.max_tokens, GRAPH_TOKENS), shortest)
    for size in (shortest, longest):  # An exporter can silently fix a length.
        tokens = random.integers(checkpoint.outline.vocabulary, size=size, dtype=np.int32)
        with torch.inference_mode():
            expected = module(torch.from_numpy(tokens)[None].long()).numpy()
        if not np.allclose(exported.run(tokens), expected[0], atol=1e-4):
            raise SearchlabError(f"The model {checkpoint.name} differs in ONNX.")


def quantize_graph(graph: Path, path: Path) -> None:
    """The weights of the linear layers become int8, with a scale for each output."""
    import onnx

    quantize = import_runtime("onnxruntime.quantization").quantize_dynamic
    model = onnx.load(str(graph))
    del model.graph.value_info[:]  # The quantiser infers the shapes again.
    cpu = torch.cpu.get_capabilities()
    # Without VNNI, x86 adds its products in 16 bits, which full-range weights would overflow.
    is_narrow = bool(cpu.get("avx2")) and not (cpu.get("avx512_vnni") or cpu.get("avx_vnni"))
    logging.root.addHandler(silent := logging.NullHandler())  # It advises the root logger.
    try:
        quantize(model, path, ["MatMul"], per_channel=True, reduce_range=is_narrow)
    finally:
        logging.root.removeHandler(silent)
