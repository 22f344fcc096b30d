"""Keep the norms that a search derives after a small commit, so that other processes need not.

The file is in no commit. It is named after its delta and ends with its own checksum, so one that
is missing, half written or damaged only has to be derived again.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from searchlab.arrays import Floats

_SUM_BYTES = 8
_FEWEST_ROWS = 10_000  # Fewer take about a millisecond to derive.


def norms_path(delta: Path) -> Path:
    return delta.with_suffix(".norms")


def cached_norms(delta: Path, sizes: list[int], derive: Callable[[], list[Floats]]) -> list[Floats]:
    """`sizes` are the segments' numbers of rows."""
    path = norms_path(delta)
    if sum(sizes) < _FEWEST_ROWS:
        return derive()
    with suppress(OSError):
        stored = np.fromfile(path, np.uint8, 4 * sum(sizes) + _SUM_BYTES)
        content, checksum = stored[: 4 * sum(sizes)], stored[4 * sum(sizes) :]
        if xxh3_64_digest(content.data) == checksum.tobytes():
            return np.split(content.view("<f4"), np.cumsum(sizes[:-1]))
    all_norms = derive()
    with suppress(OSError):  # The folder may be read-only or full, or the commit outdated.
        _write(path, delta.stat().st_mode & 0o666, all_norms)
    return all_norms


def _write(path: Path, mode: int, all_norms: list[Floats]) -> None:
    """As a new file, so that no link is followed, and no more readable than the index."""
    path.unlink(missing_ok=True)
    checksum = xxh3_64()
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        for norms in all_norms:
            file.write(norms.data)
            checksum.update(norms.data)
        file.write(checksum.digest())
