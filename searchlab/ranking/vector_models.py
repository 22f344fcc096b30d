"""The model that made an index's vectors, opened to embed queries."""

import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from searchlab.arrays import Floats
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import is_folder, is_trained
from searchlab.encoders.backends import AnyModel, open_model, sees_pictures
from searchlab.encoders.query_encoder import QueryEncoder
from searchlab.errors import SearchlabError, UnavailableError
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.location import embed_command
from searchlab.store.stored_vectors import Embedded
from searchlab.store.vector_sets import PictureSettings, VectorSet, VectorSettings

if TYPE_CHECKING:
    from PIL.Image import Image

    from searchlab.checkpoints.vit_checkpoint import PictureModel
    from searchlab.encoders.picture_encoder import PictureEncoder
    from searchlab.encoders.token_encoder import TokenEncoder

_loading = Lock()
_loading_pictures = Lock()  # Queries in words need not wait for it.


class VectorModel:
    def __init__(self, folder: Path, vector_set: VectorSet) -> None:
        self._folder = folder
        self.vector_set = vector_set

    def embed(self, queries: "Sequence[str | Image]") -> Floats:
        """A row for each query. One that is blank, or that the model cannot read, gets zeros."""
        return np.array(
            [
                self.encoder.encode([query])[0]
                if isinstance(query, str)
                else self.picture_encoder.encode_alone(query)
                for query in queries
            ]
        )

    def load(self, images: bool = False) -> None:
        """Load now what a query in words, or in images, needs. A changed model is refused."""
        _ = self.picture_encoder if images else self.encoder

    @cached_property
    def encoder(self) -> QueryEncoder:
        with _loading:
            return _query_encoder(self._model, self.vector_set.settings.fingerprint)

    @cached_property
    def token_encoder(self) -> "TokenEncoder":
        if not isinstance(self._model, Checkpoint):
            raise SearchlabError(
                f"maxsim needs a model that searchlab's own modules load, not {self._model.name}."
            )
        with _loading:
            return _token_encoder(self._model, self.vector_set.settings.fingerprint)

    @cached_property
    def picture_encoder(self) -> "PictureEncoder":
        from searchlab.checkpoints.vit_checkpoint import read_picture_model

        settings, vit = self.vector_set.settings, None
        command = embed_command(self._folder, self.vector_set.model)
        if own := settings.pictures:
            vit = read_picture_model(own.model, picture_model_folder(own))
            if vit.stamp() != own.stamp and vit.fingerprint() != own.fingerprint:
                raise UnavailableError(
                    model_changed(self._folder, self.vector_set.model, own.model)
                )
        elif not sees_pictures(self._model):
            raise SearchlabError(f"The pictures have no vectors yet; run `{command}`.")
        with _loading_pictures:
            return _picture_encoder(self._model, vit, settings.picture_key)

    @cached_property
    def _model(self) -> AnyModel:
        name, settings = self.vector_set.model, self.vector_set.settings
        try:
            model = open_model(name, model_folder(self._folder, name, settings))
        except UnavailableError:
            raise
        except SearchlabError as error:
            raise UnavailableError(str(error)) from error
        if model.stamp() != settings.stamp and model.fingerprint() != settings.fingerprint:
            raise UnavailableError(model_changed(self._folder, name))
        return model


# A loaded model outlives a commit.
_query_encoder = lru_cache(maxsize=4)(QueryEncoder)


@lru_cache(maxsize=2)
def _token_encoder(checkpoint: Checkpoint, _fingerprint: str) -> "TokenEncoder":
    from searchlab.encoders.token_encoder import TokenEncoder

    return TokenEncoder(checkpoint)


@lru_cache(maxsize=2)
def _picture_encoder(model: AnyModel, vit: "PictureModel | None", key: str) -> "PictureEncoder":
    from searchlab.encoders.picture_encoder import picture_encoder

    return picture_encoder(model, vit, key, "cpu", "fp32")


def picture_model_folder(settings: PictureSettings) -> Path:
    is_here = os.access(Path(settings.folder, WEIGHTS), os.R_OK)
    if is_here:
        return Path(settings.folder)
    _require_unmoved(settings.model, "--picture-model")
    return fetch_model(settings.model, settings.revision, for_pictures=True)


def model_folder(index: Path, model: str, settings: VectorSettings) -> Path:
    """Where the model is that made a set. On another machine, its revision is fetched."""
    folder = index / settings.folder
    # Unlike Path.exists, this is also False in the home of the user who embedded the index.
    is_here = os.access(folder / WEIGHTS, os.R_OK) or (
        not is_trained(model)
        and os.access(folder / "modules.json", os.R_OK)
        and any(folder.rglob("*.safetensors"))
    )
    if is_trained(model) and not is_here:
        raise SearchlabError(f"{folder} has lost its model; run `check --repair`.")
    if is_here:
        return folder
    _require_unmoved(model, "--model")
    return fetch_model(model, settings.revision)


def _require_unmoved(model: str, flag: str) -> None:
    if is_folder(model) and not Path(model).is_dir():
        raise UnavailableError(f"The model folder {model} does not exist.").with_hint(
            f"If it has moved, run `embed {flag}` with its new place."
        )


def model_changed(folder: Path, model: str, picture_model: str | None = None) -> str:
    return (
        f"The files of the model {picture_model or model} have changed since this index was "
        f"embedded; run `{embed_command(folder, model)} --replace`."
    )


_models: WeakKeyDictionary[Embedded, VectorModel] = WeakKeyDictionary()


def model_of(vectors: Embedded) -> VectorModel:
    if vectors not in _models:
        _models[vectors] = VectorModel(vectors.folder, vectors.vector_set)
    return _models[vectors]
