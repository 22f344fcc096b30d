"""A model without an index, for vectors of texts and of words in their context."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from searchlab.arrays import Floats
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_cache import cached_model
from searchlab.checkpoints.names import full_name
from searchlab.devices import search_device
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import FP32, ComputeOptions
from searchlab.encoders.encoder import Encoder, EncoderInput
from searchlab.encoders.endpoint_options import refuse_for_endpoint
from searchlab.encoders.hardware import choose_device
from searchlab.encoders.passages import TokenSplitter
from searchlab.errors import UsageError
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.frames import is_frame
from searchlab.ingest.parts import TextPart
from searchlab.models.embedder import Embedder, ScalarMix
from searchlab.ranking.vector_models import model_of
from searchlab.store.stored_vectors import StoredVectors


class Model:
    def __init__(self, name: str | os.PathLike[str], device: str = "auto") -> None:
        """An alias such as `minilm`, a name on the hub, a folder, or an endpoint's address."""
        refuse_for_endpoint(full := full_name(name), device=device)
        self._open(full, fetch_model(full), device)

    def _open(self, name: str, folder: Path, device: str) -> None:
        choose_device(device)  # A bad one is refused now, not at the first text.
        self._options = ComputeOptions(device, FP32)
        self._model = open_model(name, folder)
        self._splitter = self._model.splitter()

    def embed(self, texts: Sequence[str], *, as_queries: bool = False) -> Floats:
        """A unit row for each text, from as much as the model reads; zeros for a blank one."""
        if isinstance(texts, str) or is_frame(texts):
            raise UsageError("embed takes a list of texts, or one column of a frame.")
        inputs = [item for item, _ in self._inputs(texts, as_queries)]
        return (self._query_encoder if as_queries else self._encoder).encode(inputs)

    def too_long(self, texts: Sequence[str], *, as_queries: bool = False) -> list[int]:
        """The places of the texts that `embed` does not read to their end."""
        return [row for row, (_, was_cut) in enumerate(self._inputs(texts, as_queries)) if was_cut]

    @torch.inference_mode()
    def embed_words(self, words: Sequence[str], layers: Sequence[int] | None = None) -> Floats:
        """A row for each word of one text: the mean of its tokens' states.

        They are the mean of `layers`, where 0 is the words' own vectors; by default, what the model
        pools.
        """
        checkpoint = self._model.native_checkpoint("embed_words")
        count = checkpoint.outline.state_layers
        if isinstance(words, str) or not words or not set(layers or ()) <= set(range(count)):
            raise UsageError(
                f"embed_words takes a list of words, and layers from 0 to {count - 1}."
            )
        splitter, embedder = self._word_reader
        tokens, token_words = splitter.words(words)
        if len(tokens) > checkpoint.max_tokens:
            raise UsageError(f"This model reads at most {checkpoint.max_tokens} tokens at once.")
        inputs = torch.from_numpy(tokens).long()[None]
        if layers:
            mix = ScalarMix([layer in layers for layer in range(count)])
            states = mix(embedder.encoder.layers(inputs))
        else:
            states = embedder.states(inputs)
        shares = (token_words == np.arange(len(words))[:, None]).astype(np.float32)
        vectors: Floats = shares / np.maximum(shares.sum(1, keepdims=True), 1) @ states[0].numpy()
        return vectors

    def _inputs(
        self, texts: Sequence[str], as_queries: bool
    ) -> Iterator[tuple[EncoderInput | None, bool]]:
        """What the model reads of each text, and whether that leaves some of it out."""
        splitter, whole = self._splitter, map(whole_characters, texts)
        if as_queries:
            return map(splitter.query, whole)
        splits = map(list, splitter.split_at_limit(TextPart("", text) for text in whole))
        return ((passages[0].input if passages else None, len(passages) > 1) for passages in splits)

    @cached_property
    def _encoder(self) -> Encoder[Any]:
        return self._model.encoder(self._options)

    @cached_property
    def _query_encoder(self) -> Encoder[Any]:
        return self._model.encoder(self._options, for_queries=True)

    @cached_property
    def _word_reader(self) -> tuple[TokenSplitter, Embedder]:
        checkpoint = self._model.native_checkpoint("embed_words")
        return TokenSplitter(checkpoint), load_embedder(checkpoint, "")


class _StoredModel(Model):
    """It keeps its name beside its folder, since E5's prompts go by the name."""

    def __init__(self, name: str, folder: Path, device: str) -> None:
        self._open(name, folder, device)


def model_of_vectors(vectors: StoredVectors) -> Model:
    """The model that made an index's vectors. It is refused if its files have changed since."""
    model, fingerprint = model_of(vectors).model, vectors.vector_set.settings.fingerprint
    return cached_model(
        _StoredModel, model.name, model.folder, search_device(), version=fingerprint
    )
