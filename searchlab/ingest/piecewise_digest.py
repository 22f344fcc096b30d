"""A digest for files that grow, whose earlier part can be compared as fast as it can be read.

It is the XXH3-128 of the XXH3-128 sums of the file's pieces, which threads can take side by side.
It also states the number of lines, so that the earlier ones need not be counted again.
"""

import math
import mmap
import re
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import cast

import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from searchlab.ingest.databases import open_bytes
from searchlab.threads import map_in_threads

_PIECE = 1 << 18  # It stays in the CPU's cache between reading and hashing.
# A thread takes a run of pieces at a time, for which it opens the file.
_LEAST_RUN, _MOST_RUNS = 32, 16
_DIGEST = re.compile(r"xxh3:(\d{1,18}):[0-9a-f]{32}")


def lines_stated(digest: str) -> int | None:
    """None for a digest of another kind."""
    return int(match[1]) if (match := _DIGEST.fullmatch(digest)) else None


def take_digest(path: Path, old_size: int = 0, old_digest: str = "") -> tuple[int, str, bool]:
    """The file's size and digest, and whether it starts with the bytes that had the old digest.

    Both answers come from one reading of each byte, so no edit can fall between them.
    """
    lines = lines_stated(old_digest)
    whole, rest = divmod(0 if lines is None else old_size, _PIECE)
    run = max(_LEAST_RUN, math.ceil(whole / _MOST_RUNS))
    runs = [range(first, min(first + run, whole)) for first in range(0, whole, run)]
    sums = bytearray().join(map_in_threads(partial(_sums_of, path), runs))
    with open_bytes(path) as file:
        file.seek(whole * _PIECE)
        piece = file.read(_PIECE)
        if lines is not None and _digest(sums, piece[:rest], lines) != old_digest:
            return take_digest(path)
        count = (lines or 0) + _count_lines(piece[rest:])
        while len(piece) == _PIECE:
            sums += xxh3_128_digest(piece)
            count += _count_lines(piece := file.read(_PIECE))
        return file.tell(), _digest(sums, piece, count), lines is not None


def _sums_of(path: Path, pieces: range) -> bytes:
    buffer = memoryview(mmap.mmap(-1, _PIECE))  # Copies are fastest to the start of a page.
    with open_bytes(path) as file:
        file.seek(pieces.start * _PIECE)
        read = cast(BufferedIOBase, file).readinto
        return b"".join(xxh3_128_digest(buffer[: read(buffer)]) for _ in pieces)


def _digest(sums: bytearray, last_piece: bytes, lines: int) -> str:
    return f"xxh3:{lines}:{xxh3_128_hexdigest(bytes(sums) + xxh3_128_digest(last_piece), lines)}"


def _count_lines(piece: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
