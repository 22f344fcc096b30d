"""Export the query side of a model to ONNX, and check the export against the module."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch

from searchlab.encoding.checkpoint import Checkpoint
from searchlab.encoding.loading import load_embedder
from searchlab.encoding.onnx_encoder import OnnxEncoder
from searchlab.errors import SearchlabError


def export_query_encoder(checkpoint: Checkpoint, path: Path) -> None:
    module = load_embedder(checkpoint, checkpoint.query_prompt)
    shortest = module.unpooled + 2
    length = torch.export.Dim("length", min=2, max=checkpoint.network.max_tokens)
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
    exported = OnnxEncoder(path)
    random = np.random.default_rng(0)
    for size in (shortest, checkpoint.max_tokens):  # An exporter can silently fix a length.
        tokens = random.integers(checkpoint.network.vocabulary, size=size, dtype=np.int32)
        with torch.inference_mode():
            expected = module(torch.from_numpy(tokens)[None].long()).numpy()
        if not np.allclose(exported.encode_alone(tokens), expected[0], atol=1e-4):
            raise SearchlabError(f"The model {checkpoint.name} gives NaN, or differs in ONNX.")
