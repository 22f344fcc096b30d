"""A frame in 8 by 8 greys. A model sees the same things all through a shot; this sees them move."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_SIDE = 8


def signature_of(image: "Image") -> str:
    from PIL.Image import Resampling

    return b64encode(image.convert("L").resize((_SIDE, _SIDE), Resampling.BOX).tobytes()).decode()


def correlations(signature: str, others: Sequence[str]) -> Array:
    """From -1 to 1, whatever the brightness and the contrast."""
    greys = np.array([list(b64decode(one)) for one in (signature, *others)], float)
    greys -= greys.mean(axis=1, keepdims=True)
    greys /= np.maximum(np.linalg.norm(greys, axis=1, keepdims=True), 1)
    found: Array = greys[1:] @ greys[0]
    return found
