"""A model on its own, for vectors of texts and of words in their context."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from searchlab.arrays import Floats
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import full_name
from searchlab.encoders.backends import encoder_for, open_model, splitter_for
from searchlab.encoders.encoder import Encoder
from searchlab.encoders.passages import Splitter
from searchlab.errors import UsageError
from searchlab.models.embedder import Embedder
from searchlab.models.scalar_mix import ScalarMix
from searchlab.models.settings import count_layers
from searchlab.ranking.vector_models import model_folder, model_of
from searchlab.store.stored_vectors import Embedded


def model_of_vectors(vectors: Embedded) -> "Model":
    """The model that made an index's vectors. It is refused if its files have changed since."""
    model_of(vectors).load()
    _, name, settings, _ = vectors.vector_set
    return Model(model_folder(vectors.folder, name, settings))


class Model:
    def __init__(self, name: str | os.PathLike[str]) -> None:
        """An alias such as `minilm`, a name on the hub, or a folder such as `./my-model`."""
        full = full_name(str(Path(name).absolute()) if isinstance(name, os.PathLike) else name)
        self._checkpoint = open_model(full, fetch_model(full))
        self._splitter = splitter_for(self._checkpoint)

    def embed(self, texts: Sequence[str], *, as_queries: bool = False) -> Floats:
        """A unit row for each text, from as much as the model reads; zeros for a blank one."""
        if isinstance(texts, str):
            raise UsageError("embed takes a list of texts.")
        if as_queries:
            inputs = [self._splitter.query(text)[0] for text in texts]
        else:
            cuts = self._splitter.documents([("", text) for text in texts])
            inputs = [passages[0].tokens if passages else None for passages in cuts]
        encoder = self._query_encoder if as_queries else self._encoder
        readable = {row: tokens for row, tokens in enumerate(inputs) if tokens is not None}
        vectors = np.zeros((len(texts), encoder.dimensions), np.float32)
        vectors[list(readable)] = encoder.encode(list(readable.values()))
        return vectors

    def too_long(self, texts: Sequence[str], *, as_queries: bool = False) -> list[int]:
        """The places of the texts that `embed` does not read to their end."""
        if as_queries:
            return [row for row, text in enumerate(texts) if self._splitter.query(text)[1]]
        cuts = self._splitter.documents([("", text) for text in texts])
        return [row for row, passages in enumerate(cuts) if len(passages) > 1]

    @torch.inference_mode()
    def embed_words(self, words: Sequence[str], layers: Sequence[int] | None = None) -> Floats:
        """A row for each word of one text: the mean of its tokens' states.

        They are the mean of `layers`, where 0 is the words' own vectors; by default, what the model
        pools.
        """
        count = count_layers(self._own.network)
        assert isinstance(self._splitter, Splitter)
        if isinstance(words, str) or not words or not set(layers or ()) <= set(range(count)):
            raise UsageError(
                f"embed_words takes a list of words, and layers from 0 to {count - 1}."
            )
        tokens, owners = self._splitter.words(words)
        if len(tokens) > self._checkpoint.max_tokens:
            raise UsageError(
                f"This model reads at most {self._checkpoint.max_tokens} tokens at once."
            )
        inputs = torch.from_numpy(tokens).long()[None]
        if layers:
            mix = ScalarMix([layer in layers for layer in range(count)])
            states = mix(self._embedder.encoder.layers(inputs))
        else:
            states = self._embedder.states(inputs)
        shares = (owners == np.arange(len(words))[:, None]).astype(np.float32)
        vectors: Floats = shares / np.maximum(shares.sum(1, keepdims=True), 1) @ states[0].numpy()
        return vectors

    @property
    def _own(self) -> Checkpoint:
        if not isinstance(self._checkpoint, Checkpoint):
            raise UsageError("embed_words needs a model that searchlab's own modules load.")
        return self._checkpoint

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self._own, "")

    @cached_property
    def _encoder(self) -> Encoder:
        return encoder_for(self._checkpoint, precision="fp32")

    @cached_property
    def _query_encoder(self) -> Encoder:
        return encoder_for(self._checkpoint, precision="fp32", for_queries=True)
