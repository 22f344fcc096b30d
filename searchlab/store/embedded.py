"""One model's vectors at one commit, and the encoder that matches them."""

import logging
import os
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, offsets_of
from searchlab.checked_files import CheckedFile
from searchlab.encoding.checkpoint import Checkpoint
from searchlab.encoding.hub import fetch_model
from searchlab.encoding.names import is_folder, is_trained
from searchlab.encoding.opening import AnyModel, open_model, sees_pictures
from searchlab.encoding.queries import QueryEncoder
from searchlab.errors import SearchlabError, UnavailableError
from searchlab.lexical.summary import Summary
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.location import embed_command
from searchlab.store.vector_sets import PictureSettings, ShardEntry, VectorSet, VectorSettings
from searchlab.vectors.approximate import Approximate
from searchlab.vectors.collection import VectorCollection
from searchlab.vectors.shard import Shard

if TYPE_CHECKING:
    from searchlab.encoding.picture_encoder import PictureEncoder
    from searchlab.encoding.picture_model import PictureModel
    from searchlab.encoding.token_encoder import TokenEncoder

log = logging.getLogger(__name__)
_loading = Lock()
_loading_pictures = Lock()  # Queries in words need not wait for it.


class Embedded:
    def __init__(
        self,
        folder: Path,
        files: Mapping[str, CheckedFile],
        vector_set: VectorSet,
        shards: list[ShardEntry],
        summary: Summary,
        approximations: dict[str, dict[str, int]],
    ) -> None:
        self.vector_set = vector_set
        self.shards = shards
        self._files = files
        names = {shard.file for shard in shards}
        self.approximation = next(
            (own for own in approximations.items() if names & set(own[1])), None
        )
        self._folder = folder
        self._owners = []
        # For each ordinal, whether `embed` has yet to see the document.
        self.pending: Bools = np.ones(summary.size, bool)
        for shard in shards:
            ordinals = summary.ordinals_of(np.abs(shard.documents))
            self.pending[ordinals[ordinals != ABSENT]] = False
            self._owners.append(np.where(shard.documents > 0, ordinals, ABSENT))

    @property
    def passages(self) -> int:
        return sum(int(np.count_nonzero(owners != ABSENT)) for owners in self._owners)

    @cached_property
    def collection(self) -> VectorCollection:
        if missing := int(self.pending.sum()):
            log.warning(
                "%d of %d documents have no vectors yet and are ranked by their words; run `%s`.",
                *(missing, len(self.pending), embed_command(self._folder, self.vector_set.model)),
            )
        shards = [Shard(self._files[shard.file]) for shard in self.shards]
        return VectorCollection(shards, self._owners, len(self.pending), self._approximate())

    def _approximate(self) -> Approximate | None:
        if self.approximation is None:
            return None
        file, sizes = self.approximation
        offsets = offsets_of(np.array([len(own) for own in self._owners])).tolist()
        places = {
            shard.file: slice(*own)
            for shard, own in zip(self.shards, pairwise(offsets), strict=True)
        }
        return Approximate(
            self._files[file], [(places.get(own), size) for own, size in sizes.items()]
        )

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
        from searchlab.encoding.picture_model import read_picture_model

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
    from searchlab.encoding.token_encoder import TokenEncoder

    return TokenEncoder(checkpoint)


@lru_cache(maxsize=2)
def _picture_encoder(model: AnyModel, vit: "PictureModel | None", key: str) -> "PictureEncoder":
    from searchlab.encoding.picture_encoder import picture_encoder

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
