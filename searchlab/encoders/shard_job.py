"""The shard job: documents to passages to vectors, committed as it goes.

It serves `embed` and `encode`, on this machine or on a cluster. While workers run the model on
some groups of passages, the job cuts the next. A document can span any number of groups.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.encoder import Cutter, Task, Workers
from searchlab.encoders.passage_stream import Cutting, DocumentCutter, Row, Step, Tally, Text
from searchlab.encoders.shard_buffer import Commit, ShardBuffer, on_stop

# Passages are sorted by length within a group. Groups and commits are sized by the clock, so that
# a killed job loses little on a slow machine and shards stay large on a fast one.
GROUP_CHARACTERS = 20_000  # at first
GROUP_SECONDS = 5.0
SHARD_SECONDS = 30.0
SHARD_ROWS = 1 << 16
_MOST_GROWTH = 100


@dataclass
class _Group:
    steps: list[Step]
    vectors: dict[bytes, Floats] = field(default_factory=dict)
    new: dict[bytes, Step] = field(default_factory=dict)  # the inputs that it has the workers run
    lenders: dict[bytes, "_Group"] = field(default_factory=dict)  # earlier groups that run the rest

    @property
    def documents(self) -> dict[bytes, int]:
        return {key: step.row.document for key, step in self.new.items()}


@dataclass
class ShardJob:
    splitter: Cutter
    workers: Workers
    salt: str
    cutting: Cutting
    find_vectors: Callable[[Sequence[bytes]], dict[bytes, Floats]]  # in earlier commits
    write: Callable[[Commit], None]
    on_documents: Callable[[float], None]  # hears how many are done, with the share of the next

    def __post_init__(self) -> None:
        self._tally = Tally()
        self._buffer = ShardBuffer(self.write, SHARD_SECONDS, SHARD_ROWS)
        self._running: deque[tuple[_Group, Task]] = deque()
        self._open_rows: list[Row] = []  # of the document that is not finished
        self._characters = GROUP_CHARACTERS

    def run(self, documents: Iterable[Text]) -> Tally:
        """Groups finish in order. One more than the workers can take waits ready for them."""
        cutter = DocumentCutter(self.splitter, self.cutting, self.salt, self._tally)
        running = self._running
        with on_stop(self._stop):
            for steps in self._in_groups(cutter.steps(documents)):
                group = self._plan(steps)
                task = self.workers.submit([step.tokens for step in group.new.values()])
                running.append((group, task))
                while running and (len(running) > self.workers.count or running[0][1].is_done()):
                    self._finish_group()
            while running:
                self._finish_group()
            self._buffer.commit()
        return self._tally

    def _stop(self) -> None:
        for group, task in reversed(self._running):  # So that none starts in another's place.
            keys = list(group.new)
            made = {keys[place]: vector for place, vector in task.cancel().items()}
            self._buffer.add_new(made, group.documents)
        self._buffer.commit(is_stopping=True)

    def _plan(self, steps: list[Step]) -> _Group:
        group = _Group(steps)
        self._look_up(group, (step.pooled_hash for step in steps))
        wanted = {
            step.row.input_hash: step
            for step in reversed(steps)  # A shared passage is for the first document that has it.
            if step.row.input_hash and step.pooled_hash not in group.vectors
        }
        self._look_up(group, wanted)
        for key, step in reversed(wanted.items()):
            if key in group.vectors:
                continue
            if lender := next((other for other, _ in self._running if key in other.new), None):
                group.lenders[key] = lender
            else:
                group.new[key] = step
        return group

    def _look_up(self, group: _Group, hashes: Iterable[bytes | None]) -> None:
        keys, at_hand = [key for key in dict.fromkeys(hashes) if key], self._buffer.vectors
        group.vectors |= {key: at_hand[key] for key in keys if key in at_hand}
        if rest := [key for key in keys if key not in at_hand]:
            group.vectors |= self.find_vectors(rest)

    def _finish_group(self) -> None:
        group, task = self._running[0]
        vectors, seconds = task.result()
        made = dict(zip(group.new, vectors, strict=True))
        self._buffer.add_new(made, group.documents)
        self._running.popleft()
        group.vectors |= made | {key: lender.vectors[key] for key, lender in group.lenders.items()}
        group.lenders.clear()  # Or each group would keep all the earlier ones alive.
        self._buffer.vectors.update(group.vectors.items())
        for step in group.steps:
            if step.row.input_hash:
                self._open_rows.append(step.row)
            if step.share == 1:
                self._finish_document(step)
        self._count(group, seconds)
        last = group.steps[-1]
        self.on_documents(self._tally.documents + last.share % 1)
        if self._buffer.is_due:
            self._buffer.commit([last.pooled_hash, *(row.input_hash for row in self._open_rows)])

    def _finish_document(self, last: Step) -> None:
        rows, vectors, self._open_rows = self._open_rows, self._buffer.vectors, []
        if not rows:
            rows = [Row(last.row.document, 0, 0, None)]
            vectors[None] = np.zeros(self.workers.dimensions, np.float32)
        elif last.pooled_hash:
            if last.pooled_hash not in vectors:
                total = np.sum([vectors[row.input_hash] for row in rows], axis=0)
                vectors[last.pooled_hash] = total / np.linalg.norm(total)
            rows = [Row(last.row.document, 0, rows[-1].end, last.pooled_hash)]
        self._buffer.add_finished(rows)
        self._tally.documents += 1

    def _count(self, group: _Group, seconds: float) -> None:
        passages = sum(step.row.input_hash is not None for step in group.steps)
        self._tally.passages += passages
        self._tally.reused += passages - len(group.new)
        self._tally.tokens += sum(len(step.tokens) for step in group.new.values())
        if 2 * len(group.new) > passages:  # Text that was reused says nothing of the speed.
            size = sum(map(_size, group.new.values())) * GROUP_SECONDS / max(seconds, 1e-3)
            self._characters = int(min(size, _MOST_GROWTH * GROUP_CHARACTERS))

    def _in_groups(self, steps: Iterable[Step]) -> Iterator[list[Step]]:
        group, characters = [], 0
        for step in steps:
            group.append(step)
            characters += _size(step)
            if characters >= self._characters:
                yield group
                group, characters = [], 0
        if group:
            yield group


def _size(step: Step) -> int:
    return step.row.end - step.row.start + 100  # Blank documents must fill a group too.
