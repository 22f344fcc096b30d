"""What the rows of a shard stand for. Encoders make them, and the store keeps them."""

from typing import NamedTuple

SHARD_ROWS = 1 << 16  # A shard with this many rows is full.


class PassageRow(NamedTuple):
    document: int
    start: int
    end: int
    input_hash: bytes | None  # None on the row of zeros that marks an unusable document as done
