"""The shard job: documents to passages to vectors, handed over a shard at a time.

It serves `embed` and `encode`, on this machine or on a cluster. While workers run the model on
some groups of documents, the job cuts the next.
"""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.encoding.encoder import Cutter, Timed, Workers
from searchlab.encoding.passages import Passage

Text = tuple[int, str, str]  # a document's number, title and text

# Passages are sorted by length within a group. A shard is whole groups, and both are sized by the
# clock, so that a killed job loses little on a slow machine and shards stay large on a fast one.
GROUP_CHARACTERS = 20_000  # at first
GROUP_SECONDS = 5.0
SHARD_SECONDS = 30.0
SHARD_ROWS = 1 << 16
_MOST_GROWTH = 100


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


@dataclass
class _Group:
    documents: int
    characters: int
    rows: list[Row] = field(default_factory=list)
    parts: dict[bytes, list[bytes]] = field(default_factory=dict)  # each row's passages, by hash
    vectors: dict[bytes | None, Floats] = field(default_factory=dict)
    new: dict[bytes, Ints] = field(default_factory=dict)  # the inputs that it has the workers run
    lenders: dict[bytes, "_Group"] = field(default_factory=dict)  # earlier groups that run the rest


@dataclass
class ShardJob:
    splitter: Cutter
    workers: Workers
    salt: str  # Inputs have equal hashes only under one model and one precision.
    cutting: Cutting
    find_vectors: Callable[[Sequence[bytes]], dict[bytes, Floats]]  # in earlier shards
    on_documents: Callable[[float], None]  # hears how many are done
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._unsaved: dict[bytes | None, Floats] = {}
        self._characters = GROUP_CHARACTERS

    def shards(self, documents: Iterable[Text]) -> Iterator[tuple[list[Row], Floats]]:
        rows: list[Row] = []
        opened = time.monotonic()
        for group in self._finished(documents):
            rows += group.rows
            self._unsaved |= group.vectors
            if time.monotonic() - opened >= SHARD_SECONDS or len(rows) >= SHARD_ROWS:
                yield rows, np.stack([self._unsaved[row.input_hash] for row in rows])
                rows, self._unsaved, opened = [], {}, time.monotonic()
        if rows:
            yield rows, np.stack([self._unsaved[row.input_hash] for row in rows])

    def _finished(self, documents: Iterable[Text]) -> Iterator[_Group]:
        """In order. One group more than the workers can take waits ready for them."""
        running: deque[tuple[_Group, Future[Timed]]] = deque()
        for texts, characters in self._in_groups(documents):
            group = self._plan(texts, characters, [own for own, _ in running])
            running.append((group, self.workers.submit(list(group.new.values()))))
            while running and (len(running) > self.workers.count or running[0][1].done()):
                yield self._finish(*running.popleft())
        while running:
            yield self._finish(*running.popleft())

    def _plan(self, texts: list[Text], characters: int, running: list[_Group]) -> _Group:
        group, inputs = self._cut(texts, characters)

        def unknown(keys: Iterable[bytes]) -> list[bytes]:
            keys = [key for key in dict.fromkeys(keys) if key not in group.vectors]
            group.vectors |= {key: self._unsaved[key] for key in keys if key in self._unsaved}
            group.vectors.update(
                self.find_vectors([k for k in keys if k not in group.vectors]).items()
            )
            return [key for key in keys if key not in group.vectors]

        wanted = [part for key in unknown(group.parts) for part in group.parts[key]]
        for key in unknown(wanted) if self.cutting.pools else wanted:
            if lender := next((own for own in running if key in own.new), None):
                group.lenders[key] = lender
            else:
                group.new[key] = inputs[key]
        return group

    def _finish(self, group: _Group, future: Future[Timed]) -> _Group:
        made, seconds = self.workers.result(future)
        vectors = group.vectors
        vectors.update(zip(group.new, made, strict=True))
        vectors |= {key: lender.vectors[key] for key, lender in group.lenders.items()}
        group.lenders.clear()  # Or each group would keep all the earlier ones alive.
        for key, parts in group.parts.items():
            if key not in vectors:
                total = np.sum([vectors[part] for part in parts], axis=0)
                vectors[key] = total / np.linalg.norm(total)
        vectors[None] = np.zeros(self.workers.dimensions, np.float32)
        passages = sum(len(group.parts[row.input_hash]) for row in group.rows if row.input_hash)
        self.tally.documents += group.documents
        self.tally.passages += passages
        self.tally.reused += passages - len(group.new)
        self.tally.tokens += sum(map(len, group.new.values()))
        self.on_documents(self.tally.documents)
        if 2 * len(group.new) > passages:  # Text that was reused says nothing of the speed.
            size = group.characters * len(group.new) / passages * GROUP_SECONDS / max(seconds, 1e-3)
            self._characters = int(min(size, _MOST_GROWTH * GROUP_CHARACTERS))
        return group

    def _cut(self, texts: list[Text], characters: int) -> tuple[_Group, dict[bytes, Ints]]:
        group = _Group(len(texts), characters)
        inputs: dict[bytes, Ints] = {}
        cuts = self.splitter.documents([(title, text) for _, title, text in texts])
        for (number, _, _), passages in zip(texts, cuts, strict=True):
            usable = self._usable(passages)
            keys = [self._hash(passage.tokens.tobytes()) for passage in usable]
            inputs.update(zip(keys, (passage.tokens for passage in usable), strict=True))
            if not usable:
                group.rows.append(Row(number, 0, 0, None))
            elif self.cutting.pools and len(usable) > 1:
                group.rows.append(
                    Row(number, 0, usable[-1].end, whole := self._hash(b"".join(keys)))
                )
                group.parts[whole] = keys
            else:
                group.rows += [
                    Row(number, *own[1:], key) for own, key in zip(usable, keys, strict=True)
                ]
                group.parts |= {key: [key] for key in keys}
        return group, inputs

    def _usable(self, passages: list[Passage]) -> list[Passage]:
        wanted = passages[:1] if self.cutting.truncate else passages
        readable = [passage for passage in wanted if self.splitter.can_read(passage)]
        self.tally.truncated += len(wanted) < len(passages)
        self.tally.unreadable += bool(passages) and not readable
        if readable or self.cutting.skips_unusable:
            return readable
        return wanted[:1] or [self.splitter.blank()]

    def _hash(self, data: bytes) -> bytes:
        return hashlib.sha256(self.salt.encode() + data).digest()[:16]

    def _in_groups(self, documents: Iterable[Text]) -> Iterator[tuple[list[Text], int]]:
        group, characters = [], 0
        for document in documents:
            group.append(document)
            characters += len(document[1]) + len(document[2]) + 100  # Blank ones must fill it too.
            if characters >= self._characters:
                yield group, characters
                group, characters = [], 0
        if group:
            yield group, characters
