"""Pictures to vectors in a text model's space: by a ViT's labels, or by a model such as CLIP."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from searchlab.arrays import Array, Floats
from searchlab.checkpoints.vit_checkpoint import PictureModel
from searchlab.encoders.backends import AnyModel
from searchlab.encoders.cancel_hooks import stop_between_layers
from searchlab.encoders.foreign import ForeignModel
from searchlab.encoders.foreign_encoder import ForeignEncoder
from searchlab.encoders.hardware import choose_device, choose_precision, needing_memory
from searchlab.encoders.label_space import LabelSpace
from searchlab.encoders.token_batches import Streams
from searchlab.errors import SearchlabError
from searchlab.models.vit import load_vit
from searchlab.models.weight_files import weights_in

if TYPE_CHECKING:
    from PIL.Image import Image

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_CLIP_BATCH = 32
_LONGEST_SHAPE = 4  # CLIP enlarges a picture by its shorter side, and then keeps only the middle.


class VitEncoder:
    def __init__(
        self, vit: PictureModel, model: AnyModel, key: str, device: str, precision: str
    ) -> None:
        """`key` stands for both models."""
        self._vit = vit
        self._space = LabelSpace(model, vit.labels, key)
        self._device = choose_device(device)
        self._streams = Streams(self._device)
        self.precision = choose_precision(precision, self._device)
        self._type = _TYPES.get(self.precision, torch.float32)
        self._network = load_vit(vit.network, weights_in(vit.folder))
        with needing_memory(vit.name, self._device):
            self._network.to(self._device, self._type)
        if self.precision == "int16":
            from searchlab.encoders.integer_layers import use_integer_products

            use_integer_products(self._network.blocks, 16)
        stop_between_layers(self._network)

    def encode(self, images: Sequence["Image"], threads: int | None = None) -> Floats:
        # A picture has about as many rows as patches, so the token budget suits it too.
        return self._place(self._streams.run(self._run, list(map(self._resized, images)), threads))

    def encode_alone(self, image: "Image") -> Floats:
        """All the cores share the one picture."""
        vector: Floats = self._place([self.logits(image)])[0]
        return vector

    def logits(self, image: "Image") -> Floats:
        return self._run([self._resized(image)])[0]

    def _resized(self, image: "Image") -> Array:
        return np.asarray(image.resize((self._vit.network.side,) * 2, self._vit.resampling))

    @torch.inference_mode()
    def _run(self, pictures: list[Array]) -> list[Floats]:
        scaled = (np.stack(pictures) - np.array(self._vit.zeros)) / self._vit.units
        pixels = torch.from_numpy(scaled).permute(0, 3, 1, 2).to(self._device, self._type)
        return list(self._network(pixels).float().cpu().numpy())

    def _place(self, logits: list[Floats]) -> Floats:
        if not np.isfinite(logits).all():
            raise SearchlabError(f"The model {self._vit.name} gives NaN in {self.precision}.")
        return self._space.place(np.array(logits))


class ClipEncoder:
    def __init__(self, model: ForeignModel, device: str, precision: str) -> None:
        self._encoder = ForeignEncoder(model, device, precision, for_queries=False)
        self.precision = self._encoder.precision

    def encode(self, images: Sequence["Image"], threads: int | None = None) -> Floats:
        batches = (
            images[start : start + _CLIP_BATCH] for start in range(0, len(images), _CLIP_BATCH)
        )
        inputs = ([{"image": _middle(image)} for image in batch] for batch in batches)
        return np.concatenate(list(map(self._encoder.run, inputs)))

    def encode_alone(self, image: "Image") -> Floats:
        vector: Floats = self.encode([image])[0]
        return vector


PictureEncoder = VitEncoder | ClipEncoder


def picture_encoder(
    model: AnyModel, vit: PictureModel | None, key: str, device: str, precision: str
) -> PictureEncoder:
    if vit:
        return VitEncoder(vit, model, key, device, precision)
    assert isinstance(model, ForeignModel)
    return ClipEncoder(model, device, precision)


def _middle(image: "Image") -> "Image":
    longest = _LONGEST_SHAPE * min(image.size)
    left, top = (max(side - longest, 0) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))
