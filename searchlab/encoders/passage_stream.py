"""Documents as a stream of hashed passages, so that a job can stop inside a long one."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, tee
from typing import Any, NamedTuple

from searchlab.encoders.encoder import EncoderInput, Passage, Splitter
from searchlab.ingest.chunks import chunks_of
from searchlab.ingest.parts import Part, TextPart
from searchlab.vectors.passage_rows import PassageRow

# A pooled row is hashed by its passages' hashes. Past this many characters it is hashed by its
# text, which can be looked up before the document is split.
_LONG = 100_000

_Hashed = tuple[Passage[Any], bytes | None]  # with no hash if the model is not to read it


class DocumentPart(NamedTuple):
    document: int
    part: Part
    place: int  # among the document's parts
    parts: int


class HashedPassage(NamedTuple):
    """Every part has at least one, even if it has nothing to embed."""

    row: PassageRow  # with no hash if the model is not to read it
    kind: type[Part]
    input: EncoderInput
    pooled_hash: bytes | None  # of the document's one row, if its passages are pooled
    share: float  # of the document that is done after it: 1 on its last passage alone


@dataclass
class PassageStream:
    splitter: Splitter[Any, Any]
    hash_prefix: str  # Inputs have equal hashes only under one model and one precision.
    truncate: bool = False
    pool: bool = False  # one row for a document of one part: the mean of its passages
    # With this passage for blank documents, they and the unreadable ones are embedded all the same.
    # Without it, each gets a row of zeros.
    blank: Passage[Any] | None = None

    def __post_init__(self) -> None:
        self.truncated = 0  # documents whose end the model does not read
        self.unreadable = 0  # documents of mostly unknown tokens

    def passages(self, parts: Iterable[DocumentPart]) -> Iterator[HashedPassage]:
        chunked, copy = tee((placed, self._chunks(placed.part)) for placed in parts)
        split = self.splitter.split_at_limit if self.pool or self.truncate else self.splitter.split
        splits = split(part for _, chunks in copy for part, _ in chunks)
        for (number, part, place, count), chunks in chunked:
            passages = (passage.moved(start) for _, start in chunks for passage in next(splits))
            title, text = (part.title, part.text) if isinstance(part, TextPart) else ("", "")
            hashed: Iterable[_Hashed] = self._hashed(passages)
            pooled_hash = None
            if self.pool and not self.truncate:
                if len(title) + len(text) > _LONG:
                    pooled_hash = self._hash(f"text {len(title)} {title}{text}".encode())
                else:
                    hashed = list(hashed)
                    keys = [key for _, key in hashed if key]
                    pooled_hash = self._hash(b"".join(keys)) if len(keys) > 1 else None
            for this, following in pairwise(chain(hashed, [None])):
                assert this
                (item, start, end), key = this
                row = PassageRow(number, start, end, key)
                share = (place + (end / (len(text) + 1) if following else 1)) / count
                yield HashedPassage(row, type(part), item, pooled_hash, share)

    def _chunks(self, part: Part) -> list[tuple[Part, int]]:
        """What the splitter is given of a part, and where each starts in the text."""
        if self.pool or self.truncate or not isinstance(part, TextPart):
            return [(part, 0)]
        return [(chunk.part(part.text), chunk.start) for chunk in chunks_of(part)]

    def _hashed(self, passages: Iterator[Passage[Any]]) -> Iterator[_Hashed]:
        if self.truncate:
            opening = list(islice(passages, 2))
            self.truncated += len(opening) == 2
            passages = iter(opening[:1])
        first, is_readable = None, False
        for passage in passages:
            first = first or passage
            key = self._hash(passage.input.tobytes()) if self.splitter.can_read(passage) else None
            is_readable |= key is not None
            yield passage, key
        if not is_readable:
            self.unreadable += first is not None
            passage = first or self.blank or Passage[Any](None, 0, 0)
            yield passage, self._hash(passage.input.tobytes()) if self.blank else None

    def _hash(self, data: bytes) -> bytes:
        return hashlib.sha256(self.hash_prefix.encode() + data).digest()[:16]
