"""What the rows of a shard stand for. Encoders make them, and the store keeps them."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from searchlab.arrays import Floats

SHARD_ROWS = 1 << 16  # A shard with this many rows is full.


class PassageRow(NamedTuple):
    document: int
    start: int
    end: int
    input_hash: bytes | None  # None on the row of zeros that marks an unusable document as done


def by_document(
    rows: Sequence[PassageRow], vectors: Floats
) -> dict[int, tuple[list[PassageRow], Floats]]:
    """A document's rows must be adjacent."""
    found, end = {}, 0
    for document, group in groupby(rows, lambda row: row.document):
        own = list(group)
        end += len(own)
        found[document] = own, vectors[end - len(own) : end]
    return found


def image_place(seconds: float | None) -> int:
    """An image's `start` and `end`. It covers no text, so a frame's time is kept there, below 0."""
    return 0 if seconds is None else -1 - round(1000 * seconds)


def frame_seconds(start: int) -> float:
    return (-1 - start) / 1000
