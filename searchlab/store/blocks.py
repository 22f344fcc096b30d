"""The catalogue keeps a few neighbouring documents of one file in each compressed *block*.

Only stored_documents.py, which reads blocks, block_packing.py and block_writer.py know of them.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_digest
from zstandard import ZstdCompressor, ZstdDecompressor, ZstdError, backend_features

from searchlab.kernels import kernel, subroutine

# Reading a document means unpacking its block. Larger ones would be slower, and barely smaller.
BLOCK_BYTES = 4096
SPAN = 63  # of a block's numbers: the bits of a positive SQLite integer
# A damaged row may hold a value of any type.
BLOCK_COLUMNS = "first, live, file, CAST(metadata AS BLOB), CAST(content AS BLOB)"

# UTF-8 never has these bytes.
_BETWEEN_DOCUMENTS = b"\xff"
_BETWEEN_FIELDS = b"\xfe"
[DOCUMENT_END], [FIELD_END] = _BETWEEN_DOCUMENTS, _BETWEEN_FIELDS
_STRIDE = 64  # bytes that are searched at once
_CHECKSUM_BYTES = 4
NO_METADATA = b"{}"


class Block(NamedTuple):
    first: int  # its lowest document number
    live: int  # bit n is set if it holds the document `first + n`
    file: int
    metadata: bytes  # apart from the content, so that a filter unpacks no text
    content: bytes  # each document's id, title and text


class _Codecs(threading.local):
    """They are slow to make, and cannot be shared by threads."""

    def __init__(self) -> None:
        self.compressor = ZstdCompressor(level=1)
        self.decompressor = ZstdDecompressor()


_codecs = _Codecs()


def numbers_in(first: int, live: int) -> list[int]:
    return [first + bit for bit in range(live.bit_length()) if live >> bit & 1]


def place_of(bit: int, live: int) -> int:
    """How many of the block's documents come before the one at this bit of `live`."""
    return (live & ((1 << bit) - 1)).bit_count()


def split_fields(content: bytes) -> list[bytes]:
    return content.split(_BETWEEN_FIELDS, 2)


def unpack_joined(packed: bytes, first: int, live: int) -> bytes | None:
    """All its documents' parts in one piece. None if it fails its checksum."""
    frame = packed[_CHECKSUM_BYTES:]
    is_whole = packed.startswith(_checksum(frame, first, live))
    return _codecs.decompressor.decompress(frame) if is_whole else None


def fields_of(content: bytes, bit: int, live: int) -> tuple[str, str, str]:
    """The id, title and text of the document at this bit of `live`, from the joined content."""
    start, title, text, end = _find_fields(content, bit, live)
    key = content[start : title - 1].decode()
    return key, content[title : text - 1].decode(), content[text:end].decode()


def unpack(packed: bytes, first: int, live: int) -> list[bytes] | None:
    """Each document's part. None if it fails its checksum."""
    joined = unpack_joined(packed, first, live)
    return None if joined is None else joined.split(_BETWEEN_DOCUMENTS, live.bit_count() - 1)


def unpack_metadata(packed: bytes, first: int, live: int) -> list[bytes] | None:
    return unpack(packed, first, live) if packed else [NO_METADATA] * live.bit_count()


def unpack_damaged(packed: bytes) -> list[bytes]:
    """Whatever comes out. It is streamed, since the size that the frame states may be wrong."""
    with suppress(ZstdError):
        stream = ZstdDecompressor().decompressobj()
        return stream.decompress(packed[_CHECKSUM_BYTES:]).split(_BETWEEN_DOCUMENTS)
    return []


def spoiled(block: Block) -> Block:
    """With a wrong checksum, so that altered text is still refused once it has been copied."""
    return block._replace(content=bytes([block.content[0] ^ 1]) + block.content[1:])


def compress(parts: list[memoryview]) -> Iterator[bytes]:
    """In one call, which needs the GIL only once. Builds on a system's own Zstandard lack that."""
    if len(parts) == 1 or "multi_compress_to_buffer" not in backend_features:
        return map(_codecs.compressor.compress, parts)
    frames = _codecs.compressor.multi_compress_to_buffer(parts)  # type: ignore[arg-type]
    return (frames[place].tobytes() for place in range(len(parts)))


def with_checksum(frame: bytes, first: int, live: int) -> bytes:
    return _checksum(frame, first, live) + frame


def _checksum(frame: bytes, first: int, live: int) -> bytes:
    """The seed ties the frame to its documents' numbers."""
    return xxh3_64_digest(frame, first + live)[:_CHECKSUM_BYTES]


@kernel
def _find_fields(content: bytes, bit: int, live: int) -> tuple[int, int, int, int]:
    """Where a document's three fields start, and where it ends. A long text is not scanned."""
    before = 0
    for earlier in range(bit):
        before += live >> earlier & 1
    start = _after(content, 0, DOCUMENT_END, before)
    title = _after(content, start, FIELD_END, 1)
    text = _after(content, title, FIELD_END, 1)
    is_last = live >> bit == 1
    return (
        start,
        title,
        text,
        len(content) if is_last else _after(content, text, DOCUMENT_END, 1) - 1,
    )


@subroutine
def _after(content: bytes, place: int, separator: int, count: int) -> int:
    """The place that follows so many more separators."""
    while place + _STRIDE <= len(content):
        found = np.uint8(0)
        for step in range(_STRIDE):
            found = np.uint8(found + (content[np.uint64(place + step)] == separator))
        if found >= count:
            break
        place, count = place + _STRIDE, count - int(np.int64(found))
    while count and place < len(content):
        place, count = place + 1, count - (content[np.uint64(place)] == separator)
    return place
