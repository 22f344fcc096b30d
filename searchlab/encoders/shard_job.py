"""The shard job: documents to passages to vectors, committed as it goes.

It serves `embed` and `encode`, on this machine or on a cluster. While workers run the model on some
groups of passages, the job prepares the next. A group's passages come from one kind of part, and a
document can span any number of groups.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.encoder import EncoderInput
from searchlab.encoders.passage_stream import DocumentPart, HashedPassage, PassageStream
from searchlab.encoders.shard_buffer import ShardBuffer, ShardCommit, on_stop
from searchlab.ingest.parts import Part
from searchlab.vectors.passage_rows import SHARD_ROWS, PassageRow

# Passages are sorted by length within a group. Groups and commits are sized by the clock, so that
# a killed job loses little on a slow machine and shards stay large on a fast one.
GROUP_CHARACTERS = 20_000  # at first
GROUP_SECONDS = 5.0
SHARD_SECONDS = 30.0
_MOST_GROWTH = 100


class Submission(NamedTuple):
    """Some inputs that workers have been given."""

    seconds: Future[float]  # that they took
    vectors: dict[int, Floats]  # by the places of their inputs. Another thread fills it.
    cancel: Callable[[], object]  # It does not wait.


@dataclass(frozen=True)
class Workers:
    """Encoders that run at the same time: this machine's, or a cluster's."""

    count: int
    dimensions: int
    precision: str  # Each worker computes in this, or in fp32.
    computed_in: set[str]  # the precisions that have given vectors so far
    submit: Callable[[Sequence[EncoderInput]], Submission]


class Modality(NamedTuple):
    """How one kind of part is embedded."""

    stream: PassageStream
    workers: Workers
    # The vectors that searches have made of some inputs, by their places.
    find_cached: Callable[[Sequence[EncoderInput]], dict[int, Floats]] = lambda _: {}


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
    modalities: Mapping[type[Part], Modality]
    find_vectors: Callable[[Sequence[bytes]], dict[bytes, Floats]]  # in earlier commits
    write: Callable[[ShardCommit], None]
    on_documents: Callable[[float], None]  # hears how many are done, with the share of the next

    def __post_init__(self) -> None:
        self.skipped = 0  # documents that stay without vectors, since their files could not be read
        self._counts = JobCounts()
        self._buffer = ShardBuffer(self.write, SHARD_SECONDS, SHARD_ROWS)
        self._running: deque[tuple[_Group, Submission]] = deque()
        self._open: list[HashedPassage] = []  # of the document that is not finished
        self._tried: list[HashedPassage] = []  # those of them that the workers were given
        self._untried: list[HashedPassage] = []  # of copies of a file that could not be read
        self._characters = dict.fromkeys(self.modalities, GROUP_CHARACTERS)

    def run(self, documents: Iterable[tuple[int, Sequence[Part]]]) -> JobCounts:
        """Each document is its number and its parts, whose rows are committed together."""
        self.on_documents(0)
        with on_stop(self._stop):
            self._embed(self._passages(documents))
            while untried := self._untried:
                self._untried = []
                self._embed(untried)
            self._buffer.commit()
        for stream, *_ in self.modalities.values():
            self._counts.truncated += stream.truncated
            self._counts.unreadable += stream.unreadable
        return self._counts

    def _passages(self, documents: Iterable[tuple[int, Sequence[Part]]]) -> Iterator[HashedPassage]:
        every_part = (
            DocumentPart(number, part, place, len(parts))
            for number, parts in documents
            for place, part in enumerate(parts)
        )
        for kind, alike in groupby(every_part, lambda placed: type(placed.part)):
            yield from self.modalities[kind].stream.passages(alike)

    def _embed(self, passages: Iterable[HashedPassage]) -> None:
        """Groups finish in order. One more than the workers can take waits ready for them."""
        running = self._running
        for kind, alike in groupby(passages, lambda passage: passage.kind):
            workers = self.modalities[kind].workers
            for group in map(self._plan, self._in_groups(alike)):
                inputs = [passage.input for passage in group.new.values()]
                running.append((group, workers.submit(inputs)))
                while running and (len(running) > workers.count or running[0][1].seconds.done()):
                    self._finish_group()
        while running:
            self._finish_group()

    def _stop(self) -> None:
        for group, submission in reversed(self._running):  # So that none starts in another's place.
            submission.cancel()
            self._keep(group, submission.vectors)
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
        if rest := [key for key in wanted if key not in group.vectors]:
            cached = self.modalities[passages[0].kind].find_cached([wanted[k].input for k in rest])
            group.vectors |= {rest[place]: vector for place, vector in cached.items()}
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

    def _keep(self, group: _Group, vectors: dict[int, Floats]) -> None:
        """Put what the workers have made where the next commit finds it."""
        for place, (key, passage) in enumerate(group.new.items()):
            if place in vectors:
                self._buffer.add_new(key, vectors[place], passage.row.document)
                group.vectors[key] = vectors[place]

    def _finish_group(self) -> None:
        group, submission = self._running[0]
        seconds = submission.seconds.result()
        self._keep(group, submission.vectors)
        self._running.popleft()
        for key, earlier in group.shared.items():
            if key in earlier.vectors:
                group.vectors[key] = earlier.vectors[key]
        group.shared.clear()  # Or each group would keep all the earlier ones alive.
        self._buffer.vectors.update(group.vectors.items())
        for passage in group.passages:
            self._open.append(passage)
            if (input_hash := passage.row.input_hash) and group.new.get(input_hash) is passage:
                self._tried.append(passage)
            if passage.share == 1:
                self._finish_document()
        self._counts.tokens += sum(len(passage.input) for passage in group.new.values())
        last = group.passages[-1]
        wanted = sum(passage.row.input_hash is not None for passage in group.passages)
        if 2 * len(submission.vectors) > wanted:  # Text that was reused says nothing of the speed.
            size = sum(map(self._size, group.new.values())) * GROUP_SECONDS / max(seconds, 1e-3)
            self._characters[last.kind] = int(min(size, _MOST_GROWTH * GROUP_CHARACTERS))
        self.on_documents(self._counts.documents + self.skipped + last.share % 1)
        if self._buffer.is_due:
            open_hashes = [passage.row.input_hash for passage in self._open]
            self._buffer.commit([last.pooled_hash, *open_hashes])

    def _finish_document(self) -> None:
        passages, tried, self._open, self._tried = self._open, self._tried, [], []
        last, vectors = passages[-1], self._buffer.vectors
        rows = read = [passage.row for passage in passages if passage.row.input_hash]
        if not read:
            rows = [PassageRow(last.row.document, 0, 0, None)]
            vectors[None] = np.zeros(self.modalities[last.kind].workers.dimensions, np.float32)
        elif last.pooled_hash:
            if last.pooled_hash not in vectors:
                total = np.sum([vectors[row.input_hash] for row in read], axis=0)
                vectors[last.pooled_hash] = total / np.linalg.norm(total)
            rows = [PassageRow(last.row.document, 0, read[-1].end, last.pooled_hash)]
        elif any(row.input_hash not in vectors for row in read):
            if any(passage.row.input_hash not in vectors for passage in tried):
                self.skipped += 1
            else:
                self._untried += passages
            return
        self._buffer.add_finished(rows)
        self._counts.documents += 1
        self._counts.passages += len(read)
        self._counts.reused += len(read) - len(tried)

    def _in_groups(self, passages: Iterable[HashedPassage]) -> Iterator[list[HashedPassage]]:
        group, characters = [], 0
        for passage in passages:
            group.append(passage)
            characters += self._size(passage)
            if characters >= self._characters[passage.kind]:
                yield group
                group, characters = [], 0
        if group:
            yield group

    def _size(self, passage: HashedPassage) -> int:
        overhead = self.modalities[passage.kind].stream.splitter.overhead
        return passage.row.end - passage.row.start + overhead
