"""Groups sized by the clock, for jobs that lose the group in hand when they are stopped."""

import time
from collections.abc import Iterator

from searchlab.arrays import Longs

_SECONDS = 1.0


def paced(numbers: Longs, least: int, most: int) -> Iterator[Longs]:
    """A group doubles while the caller takes under a second for it, and halves past two."""
    start, size = 0, min(least, most)
    while start < len(numbers):
        began = time.monotonic()
        yield numbers[start : start + size]
        start += size
        if (seconds := time.monotonic() - began) < _SECONDS:
            size = min(2 * size, most)
        elif seconds > 2 * _SECONDS and size >= 2 * least:
            size //= 2
