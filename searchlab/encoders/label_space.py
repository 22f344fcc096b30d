"""Place a classifier's guesses among a text model's vectors, by mixing those of its labels.

The idea is ConSE's (Norouzi et al., 2014). Indexes hold the results, so queries by picture must
go on being placed in the same way.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.compute_options import CPU_FP32
from searchlab.encoders.encoder import EmbeddingModel
from searchlab.errors import SearchlabError
from searchlab.files import cached_folder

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


class LabelSpace:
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
