"""What the shard job needs of a model: to cut texts into inputs, and to make those vectors."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Protocol

import numpy as np

from searchlab.arrays import Floats, Ints, Longs
from searchlab.encoders.passages import Passage

Batches = Generator[tuple[Longs, Floats], None, None]  # the places of some inputs, and their rows
Timed = tuple[Floats, float]  # vectors, and the seconds that they took


class Cutter(Protocol):
    def cut(self, documents: Iterable[tuple[str, str]]) -> Iterator[Iterator[Passage]]:
        """Each (title, text) is tokenised only as far as its passages are taken."""

    def can_read(self, passage: Passage) -> bool: ...

    def blank(self) -> Passage:
        """The input for an empty text."""


class Encoder(Protocol):
    dimensions: int
    precision: str

    def encode(self, inputs: Sequence[Ints]) -> Floats:
        """One unit row for each input, in order."""

    def batches(self, inputs: Sequence[Ints]) -> Batches:
        """The same rows, a batch at a time. Closing it cancels the rest."""


class Task(Protocol):
    """Some inputs that workers have been given."""

    def is_done(self) -> bool: ...

    def result(self) -> Timed: ...

    def cancel(self) -> dict[int, Floats]:
        """Without waiting. Returns the vectors that exist, by their inputs' places."""


class Workers(Protocol):
    """Encoders that run at the same time: this machine's, or a cluster's."""

    count: int
    dimensions: int
    precision: str  # Each worker computes in this, or in fp32.
    computed_in: set[str]  # the precisions that have given vectors so far

    def submit(self, inputs: Sequence[Ints]) -> Task: ...


def gathered(batches: Batches, count: int, dimensions: int) -> Floats:
    vectors = np.empty((count, dimensions), np.float32)
    with closing(batches):
        for places, rows in batches:
            vectors[places] = rows
    return vectors
