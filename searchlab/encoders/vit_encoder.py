"""Pictures to vectors in a text model's space, by the labels that a ViT classifier gives them."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from searchlab.arrays import Array, Floats
from searchlab.checkpoints.vit_checkpoint import PictureModel
from searchlab.encoders.compute_options import ComputeOptions
from searchlab.encoders.encoder import EmbeddingModel
from searchlab.encoders.hardware import (
    FLOAT_TYPES,
    choose_device,
    choose_precision,
    needing_memory,
    require_finite,
    stop_between_layers,
)
from searchlab.encoders.image_encoder import ImageEncoder, ImageInput
from searchlab.encoders.label_space import LabelSpace
from searchlab.encoders.token_batches import BatchRunner
from searchlab.models.weight_files import weights_in

if TYPE_CHECKING:
    from PIL.Image import Image


class VitEncoder(ImageEncoder):
    def __init__(
        self, vit: PictureModel, model: EmbeddingModel, key: str, options: ComputeOptions
    ) -> None:
        """`key` stands for both models."""
        self._vit = vit
        self._space = LabelSpace(model, vit.labels, key)
        self._device = choose_device(options.device)
        self._runner = BatchRunner(self._device)
        precision = choose_precision(options.precision, self._device)
        super().__init__(self._space.dimensions, precision, options.threads)
        self._type = FLOAT_TYPES.get(self.precision, torch.float32)
        self._network = vit.network.load(weights_in(vit.folder))
        with needing_memory(vit.name, self._device):
            self._network.to(self._device, self._type)
        if self.precision == "int16":
            from searchlab.encoders.integer_layers import use_integer_products

            use_integer_products(self._network.blocks, 16)
        stop_between_layers(self._network)

    def encode_images(self, images: list["Image"]) -> Floats:
        # A picture has about as many rows as patches, so the token budget suits it too.
        pictures = list(map(self._resized, images))
        return self._place(self._runner.run(self._run, pictures, self._threads))

    def encode_alone(self, item: ImageInput) -> Floats:
        """All the cores share the one picture."""
        vector: Floats = self._place([self.logits(item.part.read())])[0]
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
        return self._space.place(require_finite(logits, self._vit.name, self.precision))
