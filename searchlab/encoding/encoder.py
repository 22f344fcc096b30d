"""What the shard job needs of a model: to cut texts into inputs, and to make those vectors."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Protocol

from searchlab.arrays import Floats, Ints
from searchlab.encoding.passages import Passage

Timed = tuple[Floats, float]  # vectors, and the seconds that they took


class Cutter(Protocol):
    def documents(self, documents: Sequence[tuple[str, str]]) -> Iterator[list[Passage]]: ...

    def can_read(self, passage: Passage) -> bool: ...

    def blank(self) -> Passage:
        """The input for an empty text."""


class Encoder(Protocol):
    dimensions: int
    precision: str

    def encode(self, inputs: Sequence[Ints]) -> Floats:
        """One unit row for each input, in order."""


class Workers(Protocol):
    """Encoders that run at the same time: this machine's, or a cluster's."""

    count: int
    dimensions: int
    precision: str

    def submit(self, inputs: Sequence[Ints]) -> Future[Timed]: ...

    def result(self, future: Future[Timed]) -> Timed: ...


def timed(encoder: Encoder, inputs: Sequence[Ints]) -> Timed:
    start = time.monotonic()
    return encoder.encode(inputs), time.monotonic() - start
