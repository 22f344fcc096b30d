"""Many texts in one piece of UTF-8, which kernels can read without the GIL."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Longs, offsets_of

_FEW = 64  # texts, such as one file's, which a loop measures in less time than NumPy's calls take


class EncodedTexts(NamedTuple):
    """Each is followed by NUL. Unlike `Strings`, they may also hold NUL."""

    data: bytes
    offsets: Longs  # where each starts, and the last one's NUL ends
    lengths: Longs  # in characters

    @classmethod
    def of(cls, texts: Sequence[str]) -> "EncodedTexts":
        if len(texts) > _FEW and (together := _encode_together(texts)):
            return together
        encoded = list(map(str.encode, texts))
        offsets = np.array([0, *accumulate([len(each) + 1 for each in encoded])], np.int64)
        return cls(b"\0".join([*encoded, b""]), offsets, np.array([*map(len, texts)], np.int64))

    @classmethod
    def of_records(cls, titles: Sequence[str], texts: Sequence[str]) -> "EncodedTexts":
        """Each record's title, and then its text."""
        fields = [""] * (2 * len(titles))
        fields[0::2], fields[1::2] = titles, texts
        return cls.of(fields)

    @classmethod
    def joined(cls, parts: Sequence["EncodedTexts"]) -> "EncodedTexts":
        """Of at least one."""
        if len(parts) == 1:
            return parts[0]
        data, offsets, lengths = zip(*parts, strict=True)
        sizes = np.concatenate([each[1:] - each[:-1] for each in offsets])
        return cls(b"".join(data), offsets_of(sizes), np.concatenate(lengths))

    @property
    def size(self) -> int:
        return len(self.lengths)

    @property
    def characters(self) -> int:
        return int(self.lengths.sum())

    def part(self, start: int, stop: int) -> "EncodedTexts":
        offsets = self.offsets[start : stop + 1]
        data = self.data[offsets[0] : offsets[-1]]
        return EncodedTexts(data, offsets - offsets[0], self.lengths[start:stop])

    def decode(self) -> list[str]:
        edges, data = self.offsets.tolist(), memoryview(self.data)
        return [str(data[start : end - 1], "utf-8") for start, end in pairwise(edges)]

    def beyond_ascii(self) -> list[tuple[int, int]]:
        """The span in `data` of each text that is not ASCII."""
        places = np.flatnonzero(np.diff(self.offsets) - 1 != self.lengths)
        starts, ends = self.offsets[places].tolist(), self.offsets[places + 1].tolist()
        return list(zip(starts, ends, strict=True))


def _encode_together(texts: Sequence[str]) -> EncodedTexts | None:
    """With no loop in Python over the texts that are ASCII. None if a text holds NUL."""
    is_ascii = np.frombuffer(bytes(map(str.isascii, texts)), bool)
    encoded, others = [*texts, ""], np.flatnonzero(~is_ascii).tolist()
    for place in others:  # Latin-1 has a character for each byte, so one join then encodes all.
        encoded[place] = texts[place].encode().decode("latin-1")
    data = "\0".join(encoded).encode("latin-1")
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(ends) > len(texts):
        return None
    offsets = np.concatenate([[0], ends + 1])
    lengths = ends - offsets[:-1]
    lengths[others] = [len(texts[place]) for place in others]
    return EncodedTexts(data, offsets, lengths)
