"""The one protocol between token sequences and whatever turns them into vectors."""

from collections.abc import Callable, Sequence
from typing import Protocol

from searchlab.arrays import Floats, Ints


class Encoder(Protocol):
    dimensions: int
    precision: str

    def encode(
        self, inputs: Sequence[Ints], on_tokens: Callable[[int], None] | None = None
    ) -> Floats:
        """One unit row for each input, in order. `on_tokens` hears of each finished batch."""
