"""The shard job: documents to passages to vectors, committed as it goes.

It serves `embed` and `encode`, for texts and for images, on this machine or on a cluster. While
workers run the model on some groups of passages, the job prepares the next. A document can span
any number of groups.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.encoder import EncoderInput
from searchlab.encoders.passage_stream import HashedPassage, PassageStream
from searchlab.encoders.shard_buffer import ShardBuffer, ShardCommit, on_stop
from searchlab.ingest.parts import Part
from searchlab.vectors.passage_rows import SHARD_ROWS, PassageRow

# Passages are sorted by length within a group. Groups and commits are sized by the clock, so that
# a killed job loses little on a slow machine and shards stay large on a fast one.
GROUP_CHARACTERS = 20_000  # at first
GROUP_SECONDS = 5.0
SHARD_SECONDS = 30.0
_MOST_GROWTH = 100

VectorsByPlace = dict[int, Floats]  # by the places of their inputs


class Submission(Protocol):
    """Some inputs that workers have been given."""

    def is_done(self) -> bool: ...

    def result(self) -> tuple[VectorsByPlace, float]:
        """Waits for the vectors, and also gives the seconds that they took."""

    def cancel(self) -> VectorsByPlace:
        """Does not wait, and gives the vectors that already exist."""


class Workers(Protocol):
    """Encoders that run at the same time: this machine's, or a cluster's."""

    count: int
    dimensions: int
    precision: str  # Each worker computes in this, or in fp32.
    computed_in: set[str]  # the precisions that have given vectors so far

    def submit(self, inputs: Sequence[EncoderInput]) -> Submission: ...


@dataclass
class JobCounts:
    documents: int = 0
    passages: int = 0
    reused: int = 0  # passages whose vector already existed
    tokens: int = 0  # that the model read
    truncated: int = 0  # documents whose end the model did not read
    unreadable: int = 0  # documents of mostly unknown tokens


@dataclass
class _Group:
    passages: list[HashedPassage]
    vectors: dict[bytes, Floats] = field(default_factory=dict)
    new: dict[bytes, HashedPassage] = field(default_factory=dict)  # those that the workers get
    shared: dict[bytes, "_Group"] = field(default_factory=dict)  # those that an earlier group has


@dataclass
class ShardJob:
    stream: PassageStream
    workers: Workers
    find_vectors: Callable[[Sequence[bytes]], dict[bytes, Floats]]  # in earlier commits
    write: Callable[[ShardCommit], None]
    on_documents: Callable[[float], None]  # hears how many are done, with the share of the next

    def __post_init__(self) -> None:
        self.skipped = 0  # documents that stay without vectors, since their files could not be read
        self._counts = JobCounts()
        self._buffer = ShardBuffer(self.write, SHARD_SECONDS, SHARD_ROWS)
        self._running: deque[tuple[_Group, Submission]] = deque()
        self._open_rows: list[PassageRow] = []  # of the document that is not finished
        self._untried: list[HashedPassage] = []  # copies of a file that could not be read
        self._characters = GROUP_CHARACTERS

    def run(self, documents: Iterable[tuple[int, Part]]) -> JobCounts:
        self.on_documents(0)
        with on_stop(self._stop):
            self._embed(self.stream.passages(documents))
            while untried := self._untried:
                self._untried = []
                self._embed(untried)
            self._buffer.commit()
        self._counts.truncated = self.stream.truncated
        self._counts.unreadable = self.stream.unreadable
        return self._counts

    def _embed(self, passages: Iterable[HashedPassage]) -> None:
        """Groups finish in order. One more than the workers can take waits ready for them."""
        running = self._running
        for group in map(self._plan, self._in_groups(passages)):
            submission = self.workers.submit([passage.input for passage in group.new.values()])
            running.append((group, submission))
            while running and (len(running) > self.workers.count or running[0][1].is_done()):
                self._finish_group()
        while running:
            self._finish_group()

    def _stop(self) -> None:
        for group, submission in reversed(self._running):  # So that none starts in another's place.
            self._keep(group, submission.cancel())
        self._buffer.commit(is_stopping=True)

    def _plan(self, passages: list[HashedPassage]) -> _Group:
        """Find the vectors that exist or are being made, and leave the rest for the workers."""
        group = _Group(passages)
        self._look_up(group, (passage.pooled_hash for passage in passages))
        wanted = {
            passage.row.input_hash: passage
            for passage in reversed(passages)  # A repeated input counts for its first document.
            if passage.row.input_hash and passage.pooled_hash not in group.vectors
        }
        self._look_up(group, wanted)
        for key, passage in reversed(wanted.items()):
            if key in group.vectors:
                continue
            if earlier := next((other for other, _ in self._running if key in other.new), None):
                group.shared[key] = earlier
            else:
                group.new[key] = passage
        return group

    def _look_up(self, group: _Group, hashes: Iterable[bytes | None]) -> None:
        keys, buffered = [key for key in dict.fromkeys(hashes) if key], self._buffer.vectors
        group.vectors |= {key: buffered[key] for key in keys if key in buffered}
        if rest := [key for key in keys if key not in buffered]:
            group.vectors |= self.find_vectors(rest)

    def _keep(self, group: _Group, vectors: VectorsByPlace) -> None:
        """Put what the workers have made where the next commit finds it."""
        for place, (key, passage) in enumerate(group.new.items()):
            if place in vectors:
                self._buffer.add_new(key, vectors[place], passage.row.document)
                group.vectors[key] = vectors[place]

    def _finish_group(self) -> None:
        group, submission = self._running[0]
        vectors, seconds = submission.result()
        self._keep(group, vectors)
        self._running.popleft()
        for key, earlier in group.shared.items():
            if key in earlier.vectors:
                group.vectors[key] = earlier.vectors[key]
        group.shared.clear()  # Or each group would keep all the earlier ones alive.
        self._buffer.vectors.update(group.vectors.items())
        for passage in group.passages:
            if passage.row.input_hash:
                self._open_rows.append(passage.row)
            if passage.share == 1:
                self._finish_document(passage, group)
        self._count(group, len(vectors), seconds)
        last = group.passages[-1]
        self.on_documents(self._counts.documents + self.skipped + last.share % 1)
        if self._buffer.is_due:
            self._buffer.commit([last.pooled_hash, *(row.input_hash for row in self._open_rows)])

    def _finish_document(self, last: HashedPassage, group: _Group) -> None:
        rows, vectors, self._open_rows = self._open_rows, self._buffer.vectors, []
        passages = len(rows)
        if not rows:
            rows = [PassageRow(last.row.document, 0, 0, None)]
            vectors[None] = np.zeros(self.workers.dimensions, np.float32)
        elif last.pooled_hash:
            if last.pooled_hash not in vectors:
                total = np.sum([vectors[row.input_hash] for row in rows], axis=0)
                vectors[last.pooled_hash] = total / np.linalg.norm(total)
            rows = [PassageRow(last.row.document, 0, rows[-1].end, last.pooled_hash)]
        elif any(row.input_hash not in vectors for row in rows):
            if len(rows) == 1 and not any(last is tried for tried in group.new.values()):
                self._untried.append(last)
            else:
                self.skipped += 1
            return
        self._buffer.add_finished(rows)
        self._counts.documents += 1
        self._counts.passages += passages
        self._counts.reused += passages

    def _count(self, group: _Group, embedded: int, seconds: float) -> None:
        """Count what the model has read, and size the next groups by the time that it took."""
        self._counts.reused -= embedded
        self._counts.tokens += sum(len(passage.input) for passage in group.new.values())
        wanted = sum(passage.row.input_hash is not None for passage in group.passages)
        if 2 * embedded > wanted:  # Text that was reused says nothing of the speed.
            size = sum(map(self._size, group.new.values())) * GROUP_SECONDS / max(seconds, 1e-3)
            self._characters = int(min(size, _MOST_GROWTH * GROUP_CHARACTERS))

    def _in_groups(self, passages: Iterable[HashedPassage]) -> Iterator[list[HashedPassage]]:
        group, characters = [], 0
        for passage in passages:
            group.append(passage)
            characters += self._size(passage)
            if characters >= self._characters:
                yield group
                group, characters = [], 0
        if group:
            yield group

    def _size(self, passage: HashedPassage) -> int:
        return passage.row.end - passage.row.start + self.stream.splitter.overhead
