"""Pictures to vectors in a text model's space, by the labels that a ViT classifier gives them.

The labels' vectors are mixed as in ConSE (Norouzi et al., 2014). Indexes hold the results, so
queries by picture must go on being placed in the same way.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from searchlab.arrays import Array, Floats
from searchlab.checkpoints.vit_checkpoint import PictureModel
from searchlab.encoders.compute_options import CPU_FP32, ComputeOptions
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
from searchlab.encoders.token_batches import BatchRunner
from searchlab.errors import SearchlabError
from searchlab.files import cached_folder
from searchlab.models.weight_files import weights_in

if TYPE_CHECKING:
    from PIL.Image import Image

# A picture shows several things, so the classifier's confidence in one of them is softened.
_TEMPERATURE = 4.0
# The mean of their vectors is the part that every text has. In some models it is the larger part.
_UNRELATED = (
    "The committee postponed its decision until the end of the quarter.",
    "Patients in the second trial recovered no sooner than the others.",
    "Call this function before the connection is closed.",
    "She had not spoken to her brother since the winter that he left.",
    "Prices rose faster than wages for a third year.",
    "The tenant shall give notice in writing.",
    "Every bounded sequence has a convergent subsequence.",
    "The empire was divided among his three sons.",
    "Thanks for your message, I will look into it tomorrow.",
    "They scored twice in the last ten minutes.",
    "The reaction slows as the temperature falls.",
    "Her second album was better received than her first.",
)
_FILE = "vectors.npy"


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


class LabelSpace:
    """It places a classifier's guesses among a text model's vectors."""

    def __init__(self, model: EmbeddingModel, labels: Sequence[str], key: str) -> None:
        """`key` stands for the model and the labels together."""

        def make(folder: Path) -> None:
            # ImageNet lists a thing's names with commas, the usual one first.
            texts = [f"a {label.split(',')[0].replace('_', ' ')}" for label in labels]
            np.save(folder / _FILE, _embed(model, [*texts, *_UNRELATED]))

        vectors = np.load(cached_folder(f"labels-{key}", make, [_FILE]) / _FILE).astype(float)
        named, unrelated = vectors[: len(labels)], vectors[len(labels) :]
        if len(np.unique(named[is_read := named.any(axis=1)], axis=0)) < 2:
            raise SearchlabError(
                f"The model {model.name} cannot read the picture model's labels."
            ).with_hint("Try `model='multilingual'`.")
        self.dimensions: int = vectors.shape[1]
        self._shared = unrelated.sum(axis=0) / max(unrelated.any(axis=1).sum(), 1)
        centred = _whitened(np.where(is_read[:, None], named - named[is_read].mean(axis=0), 0))
        direction = self._shared / (np.linalg.norm(self._shared) or 1)
        self._labels = centred - np.outer(centred @ direction, direction)

    def place(self, logits: Floats) -> Floats:
        """Unit rows. Each has the same shared part, so that their cosines compare with texts'."""
        weights = np.exp((logits - logits.max(axis=1, keepdims=True)) / _TEMPERATURE)
        mixed = weights @ self._labels
        room = np.sqrt(max(1 - self._shared @ self._shared, 0))
        lengths = np.maximum(np.linalg.norm(mixed, axis=1, keepdims=True), 1e-12)
        vectors: Floats = (self._shared + room * mixed / lengths).astype(np.float32)
        return vectors


def _whitened(rows: Floats) -> Floats:
    """Damp the strongest directions, or ImageNet's 118 breeds of dog would outvote all else."""
    left, strengths, right = np.linalg.svd(rows, full_matrices=False)
    damped: Floats = left * (strengths / np.sqrt(strengths**2 + np.mean(strengths**2))) @ right
    return damped


def _embed(model: EmbeddingModel, texts: Sequence[str]) -> Floats:
    """As documents. One that the model cannot read gets a row of zeros."""
    splitter = model.splitter()
    inputs = [
        passages[0].input if passages and splitter.can_read(passages[0]) else None
        for passages in splitter.documents(("", text) for text in texts)
    ]
    return model.encoder(CPU_FP32).encode(inputs)
