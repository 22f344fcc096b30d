"""Open a model: at its endpoint, with our own modules, or else with sentence-transformers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.hub import is_clip, require_library
from searchlab.checkpoints.model_cache import cached_model
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.sentence_modules import MODULES
from searchlab.encoders.compute_options import ComputeOptions
from searchlab.encoders.encoder import EmbeddingModel, Encoder
from searchlab.encoders.native import NativeModel
from searchlab.endpoints.address import is_endpoint
from searchlab.errors import UnsupportedModelError

if TYPE_CHECKING:
    from searchlab.checkpoints.vit_checkpoint import PictureModel


def open_model(name: str, folder: Path) -> EmbeddingModel:
    if is_endpoint(name):
        from searchlab.encoders.remote import RemoteModel

        return RemoteModel(name, folder)
    try:
        return NativeModel(read_checkpoint(name, folder))
    except UnsupportedModelError as error:
        is_its_model = (folder / MODULES).exists() or is_clip(read_json(folder / "config.json", {}))
        require_library(error, is_its_model)
    from searchlab.encoders.foreign import ForeignModel  # It imports torch.

    return ForeignModel(name, folder)


def open_image_encoder(
    model: EmbeddingModel, vit: "PictureModel | None", key: str, options: ComputeOptions
) -> Encoder[Any]:
    """A model that reads only text needs a ViT beside it. `key` stands for the two together."""
    if vit is None:
        return model.image_encoder(options)
    from searchlab.encoders.vit_encoder import VitEncoder  # It imports torch.

    return VitEncoder(vit, model, key, options)


def kept_image_encoder(
    model: EmbeddingModel, vit: "PictureModel | None", key: str, options: ComputeOptions
) -> Encoder[Any]:
    """For a job that recurs. Only a ViT on the CPU is kept, so that a card's memory is freed."""
    from searchlab.encoders.hardware import choose_device  # It imports torch.

    if vit and choose_device(options.device).type == "cpu":
        return cached_model(open_image_encoder, model, vit, key, options)
    return open_image_encoder(model, vit, key, options)
