"""The model of an index's vectors, opened to embed queries and candidates."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from searchlab.arrays import Floats
from searchlab.cancellation import stop_if_cancelled
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_cache import cached_model, folder_version
from searchlab.checkpoints.names import is_folder, is_trained
from searchlab.checkpoints.refusals import refuse_other_similarity
from searchlab.devices import names_a_card, search_device
from searchlab.encoders.backends import open_image_encoder, open_model
from searchlab.encoders.compute_options import FP32, ComputeOptions
from searchlab.encoders.encoder import EmbeddingModel, Encoder, EncoderInput, Passage, TextSplitter
from searchlab.encoders.image_encoder import ImageInput
from searchlab.endpoints.address import is_endpoint
from searchlab.errors import ModelChangedError, SearchlabError, UnavailableError, repair_command
from searchlab.ingest.parts import ImagePart, TextPart
from searchlab.models.weight_files import WEIGHTS
from searchlab.store.endpoint_consent import require_consent
from searchlab.store.location import embed_command
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.stored_vectors import StoredVectors
from searchlab.store.vector_sets import PictureSettings, VectorSettings

if TYPE_CHECKING:
    from searchlab.checkpoints.vit_checkpoint import PictureModel
    from searchlab.encoders.token_encoder import TokenEncoder

log = logging.getLogger(__name__)

_CUTS_BYTES = 32_000_000
_MOST_PASSAGES = 256  # of one chunk, which can be long only if it has nowhere to be cut


class SearchEncoder:
    """What a search loads of a model."""

    def __init__(self, model: EmbeddingModel, fingerprint: str, card: str | None) -> None:
        self._on_card = ComputeOptions(card, FP32) if card else None
        self._max_tokens = model.max_tokens
        self._model, self._fingerprint, self._stamp = model, fingerprint, model.stamp()
        self.splitter = model.splitter()
        self._encoder = (
            model.encoder(self._on_card, for_queries=True)
            if self._on_card
            else model.query_encoder(fingerprint)
        )
        self.dimensions, self.precision = self._encoder.dimensions, self._encoder.precision
        self.passage_encoder = lru_cache(maxsize=1)(self._load_passage_encoder)
        # Once the vectors are cached, tokenising would be most of a search's work.
        self._cuts = MemoryCache[TextPart, list[Passage[Any]]](
            _CUTS_BYTES, lambda part, cut: 3 * (len(part.title) + len(part.text)) + 300 * len(cut)
        )
        self._warned = False

    def encode(self, queries: Sequence[str]) -> Floats:
        """A query that is blank, or that the model cannot read, gets zeros."""
        inputs = {
            row: item for row, item in enumerate(map(self._input, queries)) if item is not None
        }
        vectors = np.zeros((len(queries), self.dimensions), np.float32)
        for row, vector in zip(
            inputs, self._encoder.encode_queries([*inputs.values()]), strict=True
        ):
            vectors[row] = vector
        return vectors

    def _input(self, query: str) -> EncoderInput | None:
        stop_if_cancelled()
        item, was_cut = self.splitter.query(query)
        if was_cut and not self._warned:
            self._warned = True
            log.warning("The model reads only the first %d tokens of a query.", self._max_tokens)
        return item

    def cut(self, parts: Sequence[TextPart]) -> list[list[Passage[Any]]]:
        cuts = self._cuts.find(parts)
        new = [part for part in dict.fromkeys(parts) if part not in cuts]
        for part, passages in zip(new, self.splitter.split(new), strict=True):
            stop_if_cancelled()
            cuts[part] = list(filter(self.splitter.can_read, islice(passages, _MOST_PASSAGES)))
        self._cuts.add(cuts)
        return [cuts[part] for part in parts]

    def _load_passage_encoder(self, threads: int) -> Encoder[Any]:
        """It may load the weights anew, and changed ones must not be cached as the old ones."""
        model = self._model
        is_touched = model.stamp() != self._stamp
        if is_touched and open_model(model.name, model.folder).fingerprint() != self._fingerprint:
            raise UnavailableError(f"The files of the model {model.name} changed during a search.")
        if self._on_card:
            return model.encoder(self._on_card)
        return model.passage_encoder(self._fingerprint, threads)


class VectorModel:
    """It checks the model's files once for each commit. The loaded encoders outlive commits."""

    def __init__(self, index: Path, name: str, settings: VectorSettings) -> None:
        self.index, self.name, self.settings = index, name, settings
        self._device = search_device()
        # For queries and candidates. Under `auto`, importing torch to look for a card would take
        # longer than the whole search.
        self.card = self._device if names_a_card(self._device) else None

    def embed(self, queries: Sequence[str]) -> Floats:
        """A row for each query. One that is blank, or that the model cannot read, gets zeros."""
        try:
            return self._encoder.encode(queries)
        except ModelChangedError:
            raise UnavailableError(model_changed(self.index, self.name)) from None

    def embed_image(self, query: ImagePart) -> Floats:
        return self._image_encoder.encode_alone(ImageInput(query))

    @property
    def precision(self) -> str:
        """That of the queries and candidates, on this machine."""
        return self._encoder.precision

    @property
    def splitter(self) -> TextSplitter[Any]:
        return self._encoder.splitter

    def cut(self, parts: Sequence[TextPart]) -> list[list[Passage[Any]]]:
        """The passages that the model can read of each."""
        return self._encoder.cut(parts)

    def passage_encoder(self, threads: int) -> Encoder[Any]:
        return self._encoder.passage_encoder(threads)

    def load(self, images: bool = False) -> None:
        """Load now what a query in words, or in images, needs. A changed model is refused."""
        _ = self._image_encoder if images else self._encoder

    @cached_property
    def token_encoder(self) -> "TokenEncoder":
        checkpoint = self.model.native_checkpoint("maxsim")
        from searchlab.encoders.token_encoder import TokenEncoder

        return cached_model(
            TokenEncoder, checkpoint, self._device, version=self.settings.fingerprint
        )

    @cached_property
    def model(self) -> EmbeddingModel:
        name, settings = self.name, self.settings
        try:
            model = open_model(name, model_folder(self.index, name, settings))
        except UnavailableError:
            raise
        except SearchlabError as error:
            raise UnavailableError(str(error)) from error
        if model.stamp() != settings.stamp and model.fingerprint() != settings.fingerprint:
            raise UnavailableError(model_changed(self.index, name))
        return model

    @cached_property
    def _encoder(self) -> SearchEncoder:
        return cached_model(SearchEncoder, self.model, self.settings.fingerprint, self.card)

    @cached_property
    def _image_encoder(self) -> Encoder[Any]:
        vit, key = open_vit(self.index, self.model, self.settings), self.settings.picture_key
        options = ComputeOptions(self.card or "cpu", FP32)
        return cached_model(open_image_encoder, self.model, vit, key, options)


def model_of(vectors: StoredVectors) -> VectorModel:
    if (key := (VectorModel, search_device())) not in vectors.known:
        _, name, settings, _ = vectors.vector_set
        vectors.known[key] = VectorModel(vectors.folder, name, settings)
    model: VectorModel = vectors.known[key]
    return model


def unstored_model(index: Path, name: str) -> VectorModel:
    """A model that the index has no vectors of, as its files are now. It may be downloaded."""
    folder = fetch_model(name)
    model, settings = cached_model(_open_unstored, name, folder, version=folder_version(folder))
    opened = VectorModel(index, name, settings)
    opened.model = model
    return opened


def _open_unstored(name: str, folder: Path) -> tuple[EmbeddingModel, VectorSettings]:
    model, revision = open_for_retrieval(name, folder), None if is_folder(name) else folder.name
    fingerprint = model.remembered_fingerprint()
    return model, VectorSettings(False, fingerprint, revision, str(folder), model.stamp())


def open_for_retrieval(name: str, folder: Path, has_vectors: bool = False) -> EmbeddingModel:
    """Vectors that exist stay usable, even if their model would be refused."""
    model = open_model(name, folder)
    if not has_vectors:
        refuse_other_similarity(name, model.folder)
    if not model.states_pooling:
        log.warning(
            "The model %s does not say how to pool, so its tokens are averaged; "
            "a model that was not trained for retrieval ranks badly.",
            name,
        )
    return model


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
    require_consent(index, model)
    folder = index / settings.folder
    # Unlike Path.exists, this is also False in the home of the user who embedded the index.
    is_here = os.access(folder / WEIGHTS, os.R_OK) or (
        not is_trained(model)
        and os.access(folder / "modules.json", os.R_OK)
        and any(folder.rglob("*.safetensors"))
    )
    if is_here and not is_endpoint(model):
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
    name, command = changed or model, embed_command(index, model, replace=True)
    subject = f"model behind {name} has" if is_endpoint(name) else f"files of the model {name} have"
    return f"The {subject} changed since this index was embedded; run `{command}`."
