"""The catalogue keeps a few neighbouring documents of one file in each compressed *block*.

Only stored_documents.py, which reads blocks, and block_writer.py know of them.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_64_digest
from zstandard import ZstdCompressor, ZstdDecompressor, ZstdError, backend_features

# Reading a document means unpacking its block. Larger ones would be slower, and barely smaller.
BLOCK_BYTES = 4096
SPAN = 63  # of a block's numbers: the bits of a positive SQLite integer
# A damaged row may hold a value of any type.
BLOCK_COLUMNS = "first, live, file, CAST(metadata AS BLOB), CAST(content AS BLOB)"

# UTF-8 never has these bytes.
_BETWEEN_DOCUMENTS = b"\xff"
_BETWEEN_FIELDS = b"\xfe"
_CHECKSUM_BYTES = 4
_NO_METADATA = b"{}"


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


def _live_bits(numbers: Sequence[int]) -> int:
    first = numbers[0]
    if numbers[-1] - first + 1 == len(numbers):
        return (1 << len(numbers)) - 1
    return sum(1 << (number - first) for number in numbers)


def numbers_in(first: int, live: int) -> list[int]:
    return [first + bit for bit in range(live.bit_length()) if live >> bit & 1]


def place_of(number: int, first: int, live: int) -> int:
    """How many of the block's documents come before this one."""
    return (live & ((1 << (number - first)) - 1)).bit_count()


def join_fields(ids: Iterable[str], titles: Iterable[str], texts: Iterable[str]) -> Iterator[bytes]:
    columns = (map(str.encode, column) for column in (ids, titles, texts))
    return map(_BETWEEN_FIELDS.join, zip(*columns, strict=True))


def split_fields(content: bytes) -> list[bytes]:
    return content.split(_BETWEEN_FIELDS, 2)


def plain_block(
    file: int, numbers: Sequence[int], metadata: Sequence[bytes], contents: Sequence[bytes]
) -> Block:
    """One that is yet to be packed. Its metadata is empty if no document has any."""
    kept = () if metadata.count(_NO_METADATA) == len(metadata) else metadata
    join = _BETWEEN_DOCUMENTS.join
    return Block(numbers[0], _live_bits(numbers), file, join(kept), join(contents))


def pack(plain: Sequence[Block]) -> list[Block]:
    """Metadata and content each become a checksum, and then a Zstandard frame."""
    frames = _compress([part for block in plain for part in block[3:] if part])

    def packed(part: bytes, first: int, live: int) -> bytes:
        return _checksum(frame := next(frames), first, live) + frame if part else b""

    return [
        Block(first, live, file, packed(metadata, first, live), packed(content, first, live))
        for first, live, file, metadata, content in plain
    ]


def unpack(packed: bytes, first: int, live: int) -> list[bytes] | None:
    """None if it fails its checksum."""
    frame = packed[_CHECKSUM_BYTES:]
    if _checksum(frame, first, live) != packed[:_CHECKSUM_BYTES]:
        return None
    # With a limit, the split does not scan a long document.
    return _codecs.decompressor.decompress(frame).split(_BETWEEN_DOCUMENTS, live.bit_count() - 1)


def unpack_metadata(packed: bytes, first: int, live: int) -> list[bytes] | None:
    return unpack(packed, first, live) if packed else [_NO_METADATA] * live.bit_count()


def unpack_damaged(packed: bytes) -> list[bytes]:
    """Whatever comes out. It is streamed, since the size that the frame states may be wrong."""
    with suppress(ZstdError):
        stream = ZstdDecompressor().decompressobj()
        return stream.decompress(packed[_CHECKSUM_BYTES:]).split(_BETWEEN_DOCUMENTS)
    return []


def spoiled(block: Block) -> Block:
    """With a wrong checksum, so that altered text is still refused once it has been copied."""
    return block._replace(content=bytes([block.content[0] ^ 1]) + block.content[1:])


def _compress(parts: list[bytes]) -> Iterator[bytes]:
    """In one call, which needs the GIL only once. Builds on a system's own Zstandard lack that."""
    if "multi_compress_to_buffer" not in backend_features:
        return map(_codecs.compressor.compress, parts)
    frames = _codecs.compressor.multi_compress_to_buffer(parts)  # type: ignore[arg-type]
    return (frames[place].tobytes() for place in range(len(parts)))


def _checksum(frame: bytes, first: int, live: int) -> bytes:
    """The seed ties the frame to its documents' numbers."""
    return xxh3_64_digest(frame, first + live)[:_CHECKSUM_BYTES]
