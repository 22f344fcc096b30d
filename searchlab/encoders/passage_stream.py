"""Documents as a stream of hashed passages, so that a job can stop inside a long one."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, tee
from typing import NamedTuple

from searchlab.arrays import Ints
from searchlab.encoders.encoder import Cutter
from searchlab.encoders.passages import Passage

Text = tuple[int, str, str]  # a document's number, title and text

# A pooled row is known by its passages' hashes. Past this many characters it is known by its
# text, which can be looked up before the document is cut.
_LONG = 100_000


class Row(NamedTuple):
    document: int
    start: int
    end: int
    input_hash: bytes | None  # None on the row of zeros that marks an unusable document as done


@dataclass
class Tally:
    documents: int = 0
    passages: int = 0
    reused: int = 0  # passages whose vector already existed
    tokens: int = 0  # that the model read
    truncated: int = 0  # documents whose end the model did not read
    unreadable: int = 0  # documents of mostly unknown tokens


class Cutting(NamedTuple):
    truncate: bool
    pools: bool = False  # one row for a document: the mean of its passages
    skips_unusable: bool = True  # a blank or unreadable document gets a row of zeros


class Step(NamedTuple):
    """One passage. Every document has at least one step, even if it has nothing to embed."""

    row: Row  # with no hash if the model is not to read it
    tokens: Ints
    pooled_hash: bytes | None  # of the document's one row, if its passages are pooled
    share: float  # of the document that is done after it: 1 on its last step alone


@dataclass
class DocumentCutter:
    splitter: Cutter
    cutting: Cutting
    salt: str  # Inputs have equal hashes only under one model and one precision.
    tally: Tally

    def steps(self, documents: Iterable[Text]) -> Iterator[Step]:
        documents, copy = tee(documents)
        cuts = self.splitter.cut((title, text) for _, title, text in copy)
        for (number, title, text), passages in zip(documents, cuts, strict=True):
            hashed: Iterable[tuple[Passage, bytes | None]] = self._hashed(passages)
            pooled_hash = None
            if self.cutting.pools and not self.cutting.truncate:
                if len(title) + len(text) > _LONG:
                    pooled_hash = self._hash(f"text {len(title)} {title}{text}".encode())
                else:
                    hashed = list(hashed)
                    keys = [key for _, key in hashed if key]
                    pooled_hash = self._hash(b"".join(keys)) if len(keys) > 1 else None
            for this, following in pairwise(chain(hashed, [None])):
                assert this
                (tokens, start, end), key = this
                share = end / (len(text) + 1) if following else 1
                yield Step(Row(number, start, end, key), tokens, pooled_hash, share)

    def _hashed(self, passages: Iterator[Passage]) -> Iterator[tuple[Passage, bytes | None]]:
        if self.cutting.truncate:
            opening = list(islice(passages, 2))
            self.tally.truncated += len(opening) == 2
            passages = iter(opening[:1])
        first, is_readable = None, False
        for passage in passages:
            first = first or passage
            key = self._hash(passage.tokens.tobytes()) if self.splitter.can_read(passage) else None
            is_readable |= key is not None
            yield passage, key
        if not is_readable:
            self.tally.unreadable += first is not None
            passage = first or self.splitter.blank()
            key = None if self.cutting.skips_unusable else self._hash(passage.tokens.tobytes())
            yield passage, key

    def _hash(self, data: bytes) -> bytes:
        return hashlib.sha256(self.salt.encode() + data).digest()[:16]
