"""What the shard job needs of a model: to cut texts into inputs, and to make those vectors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from searchlab.arrays import Floats, Ints
from searchlab.encoding.passages import Passage


class Cutter(Protocol):
    def documents(self, documents: Sequence[tuple[str, str]]) -> Iterator[list[Passage]]: ...

    def can_read(self, passage: Passage) -> bool: ...


class Encoder(Protocol):
    dimensions: int
    precision: str

    def encode(
        self, inputs: Sequence[Ints], on_tokens: Callable[[int], None] | None = None
    ) -> Floats:
        """One unit row for each input, in order. `on_tokens` hears of each finished batch."""
