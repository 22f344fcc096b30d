"""Open a model with our own modules where they can load it, and else with sentence-transformers."""

from pathlib import Path
from typing import TYPE_CHECKING

from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.hub import is_clip, require_library
from searchlab.checkpoints.model_files import read_json
from searchlab.checkpoints.pair_settings import pair_activation
from searchlab.checkpoints.sentence_modules import MODULES
from searchlab.encoders.foreign import ForeignModel
from searchlab.encoders.passages import Splitter
from searchlab.errors import UnsupportedModelError

if TYPE_CHECKING:
    from searchlab.encoders.foreign_encoder import ForeignEncoder, ForeignSplitter
    from searchlab.encoders.torch_encoder import TorchEncoder

AnyModel = Checkpoint | ForeignModel


def open_model(name: str, folder: Path, for_pairs: bool = False) -> AnyModel:
    try:
        checkpoint = read_checkpoint(name, folder)
        if for_pairs:
            pair_activation(checkpoint)
    except UnsupportedModelError as error:
        is_its_model = for_pairs or (folder / MODULES).exists()
        require_library(error, is_its_model or is_clip(read_json(folder / "config.json", {})))
        return ForeignModel(name, folder, for_pairs)
    return checkpoint


def sees_pictures(model: AnyModel) -> bool:
    return isinstance(model, ForeignModel) and model.sees_pictures


def splitter_for(model: AnyModel) -> "Splitter | ForeignSplitter":
    if isinstance(model, Checkpoint):
        return Splitter(model)
    from searchlab.encoders.foreign_encoder import ForeignSplitter

    return ForeignSplitter(model)


def encoder_for(
    model: AnyModel,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    for_queries: bool = False,
) -> "TorchEncoder | ForeignEncoder":
    from searchlab.encoders.foreign_encoder import ForeignEncoder
    from searchlab.encoders.torch_encoder import TorchEncoder

    if isinstance(model, Checkpoint):
        return TorchEncoder(model, device, precision, threads, for_queries)
    return ForeignEncoder(model, device, precision, for_queries)
