"""What a ViT's folder says about it: the network, its labels, and how pixels are prepared."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from searchlab.checkpoints.model_files import Identified, read_json, reading_settings
from searchlab.checkpoints.refusals import RefusedModelError, refuse_misread, require_vit
from searchlab.models.vit import VitSettings
from searchlab.models.weight_files import require_weights, tensor_files, weights_in

_STEPS = ("do_resize", "do_rescale", "do_normalize", "do_convert_rgb")
_BILINEAR = 2  # Pillow's number for it


@dataclass(frozen=True)
class PictureModel(Identified):
    name: str
    folder: Path
    network: VitSettings
    labels: tuple[str, ...]
    resampling: int
    # A channel's byte becomes (byte - zero) / unit.
    zeros: tuple[float, ...]
    units: tuple[float, ...]

    def files(self) -> list[Path]:
        return tensor_files(weights_in(self.folder))

    def _settings(self) -> str:
        # Stored fingerprints depend on this list, so it names each value.
        shape = self.network.layers, self.network.heads, self.network.activation
        pixels = self.resampling, self.zeros, self.units
        return json.dumps([*shape, self.network.epsilon, self.labels, *pixels])


def read_picture_model(name: str, folder: Path) -> PictureModel:
    refuse_misread(name, folder)
    with reading_settings(name):
        config = read_json(folder / "config.json")
        require_vit(name, config)
        names = config["id2label"]
        require_weights(name, folder)
        network = VitSettings.from_config(config, name)
        pixels = read_json(folder / "preprocessor_config.json")
        if key := _unusual_step(pixels, network.side):
            raise RefusedModelError(name, f"sets '{key}', and searchlab only resizes a picture")
        scale = pixels.get("rescale_factor", 1 / 255) if pixels.get("do_rescale", True) else 1
        mean, deviation = 0, 1
        if pixels.get("do_normalize", True):
            mean, deviation = pixels.get("image_mean", 0.5), pixels.get("image_std", 0.5)
        zeros, units = (tuple((np.full(3, value) / scale).tolist()) for value in (mean, deviation))
        labels = tuple(str(names[str(number)]) for number in range(len(names)))
        resampling = int(pixels.get("resample", _BILINEAR))
    return PictureModel(name, folder, network, labels, resampling, zeros, units)


def _unusual_step(pixels: Mapping[str, Any], side: int) -> str | None:
    """The first setting by which a picture is not simply stretched to the network's square."""
    square = [side, [side, side], {"height": side, "width": side}]
    steps = {key: value for key, value in pixels.items() if key.startswith("do_")}
    if pixels.get("crop_size") in square:  # It then cuts nothing off.
        steps.pop("do_center_crop", None)
    unusual = {key: value for key, value in steps.items() if key not in _STEPS}
    for key in ("image_processor_type", "feature_extractor_type"):
        unusual[key] = not pixels.get(key, "ViT").startswith("ViT")
    unusual["size"] = pixels.get("size", side) not in square
    return next(filter(unusual.get, unusual), None)
