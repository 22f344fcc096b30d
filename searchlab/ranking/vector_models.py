"""The model that made an index's vectors, opened to embed queries."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from searchlab.arrays import Floats
from searchlab.cancellation import stop_if_cancelled
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_cache import cached_model
from searchlab.checkpoints.names import is_folder, is_trained
from searchlab.encoders.backends import open_image_encoder, open_model
from searchlab.encoders.compute_options import CPU_FP32
from searchlab.encoders.encoder import EmbeddingModel, Encoder
from searchlab.encoders.image_encoder import ImageInput
from searchlab.errors import SearchlabError, UnavailableError, repair_command
from searchlab.ingest.parts import ImagePart
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.location import embed_command
from searchlab.store.stored_vectors import StoredVectors
from searchlab.store.vector_sets import PictureSettings, VectorSet, VectorSettings

if TYPE_CHECKING:
    from searchlab.checkpoints.vit_checkpoint import PictureModel
    from searchlab.encoders.token_encoder import TokenEncoder

log = logging.getLogger(__name__)


class QueryEncoder:
    def __init__(self, model: EmbeddingModel, fingerprint: str) -> None:
        self._max_tokens = model.max_tokens
        self._splitter = model.splitter()
        self._encoder = model.query_encoder(fingerprint)
        self.dimensions = self._encoder.dimensions
        self._warned = False

    def encode(self, query: str) -> Floats:
        """A query that is blank, or that the model cannot read, gets zeros."""
        stop_if_cancelled()
        item, was_cut = self._splitter.query(query)
        if was_cut and not self._warned:
            self._warned = True
            log.warning("The model reads only the first %d tokens of a query.", self._max_tokens)
        if item is None:
            return np.zeros(self.dimensions, np.float32)
        return self._encoder.encode_alone(item)


class VectorModel:
    """It checks the model's files once for each commit. The loaded encoders outlive commits."""

    def __init__(self, index: Path, vector_set: VectorSet) -> None:
        self._index, self._name, self._settings = index, vector_set.model, vector_set.settings

    def embed(self, queries: Sequence[str | ImagePart]) -> Floats:
        """A row for each query. One that is blank, or that the model cannot read, gets zeros."""
        rows = [self._embed(query) for query in queries]
        return np.array(rows) if rows else np.zeros((0, self._query_encoder.dimensions), np.float32)

    def load(self, images: bool = False) -> None:
        """Load now what a query in words, or in images, needs. A changed model is refused."""
        _ = self._image_encoder if images else self._query_encoder

    @cached_property
    def token_encoder(self) -> "TokenEncoder":
        checkpoint = self.model.native_checkpoint("maxsim")
        from searchlab.encoders.token_encoder import TokenEncoder

        return cached_model(TokenEncoder, checkpoint, version=self._settings.fingerprint)

    @cached_property
    def model(self) -> EmbeddingModel:
        name, settings = self._name, self._settings
        try:
            model = open_model(name, model_folder(self._index, name, settings))
        except UnavailableError:
            raise
        except SearchlabError as error:
            raise UnavailableError(str(error)) from error
        if model.stamp() != settings.stamp and model.fingerprint() != settings.fingerprint:
            raise UnavailableError(model_changed(self._index, name))
        return model

    def _embed(self, query: str | ImagePart) -> Floats:
        if isinstance(query, str):
            return self._query_encoder.encode(query)
        return self._image_encoder.encode_alone(ImageInput(query))

    @cached_property
    def _query_encoder(self) -> QueryEncoder:
        return cached_model(QueryEncoder, self.model, self._settings.fingerprint)

    @cached_property
    def _image_encoder(self) -> Encoder[Any]:
        vit, key = open_vit(self._index, self.model, self._settings), self._settings.picture_key
        return cached_model(open_image_encoder, self.model, vit, key, CPU_FP32)


_checked: WeakKeyDictionary[StoredVectors, VectorModel] = WeakKeyDictionary()


def model_of(vectors: StoredVectors) -> VectorModel:
    if vectors not in _checked:
        _checked[vectors] = VectorModel(vectors.folder, vectors.vector_set)
    return _checked[vectors]


def open_vit(index: Path, model: EmbeddingModel, settings: VectorSettings) -> "PictureModel | None":
    """The classifier that reads a set's images, or None if the model reads them itself."""
    if not (stored := settings.pictures):
        if model.reads_images:
            return None
        command = embed_command(index, model.name)
        raise SearchlabError(f"The pictures have no vectors yet; run `{command}`.")
    from searchlab.checkpoints.vit_checkpoint import read_picture_model  # It imports torch.

    vit = read_picture_model(stored.model, model_folder(index, stored.model, stored))
    if vit.stamp() != stored.stamp and vit.fingerprint() != stored.fingerprint:
        raise UnavailableError(model_changed(index, model.name, stored.model))
    return vit


def model_folder(index: Path, model: str, settings: VectorSettings | PictureSettings) -> Path:
    """Where the model is that made a set. On another machine, its revision is fetched."""
    folder = index / settings.folder
    # Unlike Path.exists, this is also False in the home of the user who embedded the index.
    is_here = os.access(folder / WEIGHTS, os.R_OK) or (
        not is_trained(model)
        and os.access(folder / "modules.json", os.R_OK)
        and any(folder.rglob("*.safetensors"))
    )
    if is_here:
        return folder
    if is_trained(model):
        raise SearchlabError(f"{folder} has lost its model; run `{repair_command(index)}`.")
    is_vit = isinstance(settings, PictureSettings)
    if is_folder(model) and not Path(model).is_dir():
        option = "picture_model" if is_vit else "model"
        raise UnavailableError(f"The model folder {model} does not exist.").with_hint(
            f"If it has moved, run `embed` with its new place as `{option}=...`."
        )
    return fetch_model(model, settings.revision, for_pictures=is_vit)


def model_changed(index: Path, model: str, changed: str | None = None) -> str:
    return (
        f"The files of the model {changed or model} have changed since this index was "
        f"embedded; run `{embed_command(index, model, replace=True)}`."
    )
