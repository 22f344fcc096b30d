"""Pick out the few chunks of a text that are worth a closer look in Python."""

import re
from typing import NamedTuple

import numpy as np

from searchlab.analysis.strings import copy_bytes
from searchlab.arrays import Bools, Bytes, Out
from searchlab.kernels import kernel

_BLANK = ord(" ")


class Sieve(NamedTuple):
    """Each array has an item for each value of a byte of UTF-8."""

    is_inside: Bools  # A chunk is a run of these.
    # It is kept if some byte and the next share a bit, in the one array and the other.
    as_first: Bytes
    as_second: Bytes

    @classmethod
    def of(cls, inside: bytes, *pairs: tuple[bytes, bytes]) -> "Sieve":
        """From patterns of one byte each."""
        sieve = cls(np.zeros(256, bool), *np.zeros((2, 256), np.uint8))
        sieve.is_inside[_matching(inside)] = True
        for bit, (first, second) in enumerate(pairs):
            sieve.as_first[_matching(first)] |= 1 << bit
            sieve.as_second[_matching(second)] |= 1 << bit
        return sieve

    def chunks(self, text: str) -> list[str]:
        encoded = f"{text} ".encode(errors="surrogatepass")
        kept = np.empty(len(encoded), np.uint8)
        return str(kept.data[: _sift(self, encoded, kept)], "utf-8", "surrogatepass").split()


def _matching(pattern: bytes) -> list[int]:
    return list(b"".join(re.findall(pattern, bytes(range(256)))))


@kernel
def _sift(sieve: Sieve, text: bytes, kept: Out[Bytes]) -> int:
    """Copy the chunks that pass, each with a blank after it. Returns their size."""
    size = start = passes = awaited = 0
    for place, byte in enumerate(text):
        if sieve.is_inside[byte]:
            passes |= awaited & sieve.as_second[byte]
            awaited = sieve.as_first[byte]
            continue
        if passes:
            size = copy_bytes(text, start, place, kept, size) + 1
            kept[size - 1] = _BLANK
        start, passes, awaited = place + 1, 0, 0
    return size
