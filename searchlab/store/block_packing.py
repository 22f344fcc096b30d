"""Cut a batch of documents into blocks, and compress them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.strings import copy_bytes
from searchlab.arrays import Bytes, Longs, Matrix, Out
from searchlab.kernels import kernel, subroutine
from searchlab.store.blocks import (
    BLOCK_BYTES,
    DOCUMENT_END,
    FIELD_END,
    NO_METADATA,
    SPAN,
    Block,
    compress,
    with_checksum,
)

_OPENING, _CLOSING = NO_METADATA


class Fields(NamedTuple):
    """A batch of documents, field by field."""

    ids: EncodedTexts
    texts: EncodedTexts  # each document's title and text
    metadata: EncodedTexts

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        titles: Sequence[str],
        texts: Sequence[str],
        metadata: Sequence[str],
    ) -> "Fields":
        both = EncodedTexts.of_records(titles, texts)
        return cls(EncodedTexts.of(ids), both, EncodedTexts.of(metadata))


def pack(file: int, numbers: Longs, fields: Fields) -> list[Block]:
    """Metadata and content each become a checksum, and then a Zstandard frame.

    A block's metadata is empty if none of its documents has any.
    """
    content = np.empty(len(fields.ids.data) + len(fields.texts.data), np.uint8)
    metadata = np.empty(len(fields.metadata.data), np.uint8)
    table = np.empty((len(numbers), 6), np.int64)
    count = _lay_out(numbers, fields, metadata, content, table)
    firsts, lives, *edges = table[:count].T.tolist()

    def packed(data: memoryview, starts: list[int], ends: list[int]) -> list[bytes]:
        parts = list(map(data.__getitem__, map(slice, starts, ends)))
        frames = compress(filled) if (filled := list(filter(None, parts))) else iter(())
        return [
            with_checksum(next(frames), first, live) if part else b""
            for part, first, live in zip(parts, firsts, lives, strict=True)
        ]

    columns = packed(metadata.data, *edges[:2]), packed(content.data, *edges[2:])
    return list(map(Block, firsts, lives, [file] * count, *columns))


@kernel
def _lay_out(
    numbers: Longs,
    fields: Fields,
    metadata: Out[Bytes],
    content: Out[Bytes],
    table: Out[Matrix[Longs]],
) -> int:
    """Join the documents, and cut them into blocks. Returns how many.

    A block's row in `table` has its `first`, its `live`, and the spans of its metadata and content.
    A long document has a block to itself, and so slows no other.
    """
    document = count = metadata_end = content_end = 0
    while document < len(numbers):
        first, metadata_start, content_start = numbers[document], metadata_end, content_end
        live = size = 0
        has_metadata = False
        while document < len(numbers) and numbers[document] - first < SPAN:
            size += _size(fields, document)
            if live and size > BLOCK_BYTES:
                break
            live |= 1 << (numbers[document] - first)
            has_metadata |= _has_metadata(fields.metadata, document)
            metadata_end = _append(fields.metadata, document, DOCUMENT_END, metadata, metadata_end)
            content_end = _append(fields.ids, document, FIELD_END, content, content_end)
            content_end = _append(fields.texts, 2 * document, FIELD_END, content, content_end)
            content_end = _append(
                fields.texts, 2 * document + 1, DOCUMENT_END, content, content_end
            )
            document += 1
        row = table[count]
        row[0], row[1] = first, live
        row[2], row[3] = metadata_start, metadata_end - 1 if has_metadata else metadata_start
        row[4], row[5] = content_start, content_end - 1
        count += 1
    return count


@subroutine
def _size(fields: Fields, document: int) -> int:
    """Of its content and its metadata, without the bytes that follow them."""
    ids, texts, metadata = fields.ids.offsets, fields.texts.offsets, fields.metadata.offsets
    start = ids[document] + texts[2 * document] + metadata[document]
    return int(ids[document + 1] + texts[2 * document + 2] + metadata[document + 1] - start - 2)


@subroutine
def _has_metadata(metadata: EncodedTexts, document: int) -> bool:
    data, start = metadata.data, metadata.offsets[document]
    size = metadata.offsets[document + 1] - 1 - start
    return bool(size != 2 or data[start] != _OPENING or data[start + 1] != _CLOSING)


@subroutine
def _append(texts: EncodedTexts, number: int, separator: int, target: Bytes, place: int) -> int:
    """Copy one text, with a separator for its NUL. Returns where that ends in `target`."""
    end = copy_bytes(texts.data, texts.offsets[number], texts.offsets[number + 1], target, place)
    target[end - 1] = separator
    return end
