"""The shard job: documents to passages to vectors, handed over a shard at a time."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.encoding.encoder import Cutter, Encoder

Text = tuple[int, str, str]  # a document's number, title and text

# Passages are sorted by length within a group. A shard is whole groups, and is closed by the
# clock, so that a killed job loses little on a slow machine and shards stay large on a fast one.
GROUP_CHARACTERS = 300_000
SHARD_SECONDS = 30.0
SHARD_ROWS = 1 << 16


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


@dataclass
class ShardJob:
    splitter: Cutter
    encoder: Encoder
    fingerprint: str
    truncate: bool
    find_vectors: Callable[[Sequence[bytes]], dict[bytes, Floats]]  # in earlier shards
    on_documents: Callable[[float], None]  # hears how many are done, in fractions too
    tally: Tally = field(default_factory=Tally)

    def shards(self, documents: Iterable[Text]) -> Iterator[tuple[list[Row], Floats]]:
        rows: list[Row] = []
        vectors: dict[bytes | None, Floats] = {}
        opened = time.monotonic()
        for group in _groups(documents):
            rows += self._embed(group, vectors)
            if time.monotonic() - opened >= SHARD_SECONDS or len(rows) >= SHARD_ROWS:
                yield rows, np.stack([vectors[row.input_hash] for row in rows])
                rows, vectors, opened = [], {}, time.monotonic()
        if rows:
            yield rows, np.stack([vectors[row.input_hash] for row in rows])

    def _embed(self, group: list[Text], vectors: dict[bytes | None, Floats]) -> list[Row]:
        """The group's rows. Their vectors are added to `vectors`."""
        rows, inputs = self._cut(group)
        vectors[None] = np.zeros(self.encoder.dimensions, np.float32)
        vectors.update(self.find_vectors([key for key in inputs if key not in vectors]).items())
        new = {key: tokens for key, tokens in inputs.items() if key not in vectors}
        tally = self.tally
        tokens_before, tokens_wanted = tally.tokens, sum(map(len, new.values()))

        def on_tokens(count: int) -> None:
            tally.tokens += count
            share = (tally.tokens - tokens_before) / tokens_wanted
            self.on_documents(tally.documents + len(group) * share)

        vectors.update(zip(new, self.encoder.encode(list(new.values()), on_tokens), strict=True))
        passages = sum(row.input_hash is not None for row in rows)
        tally.documents += len(group)
        tally.passages += passages
        tally.reused += passages - len(new)
        self.on_documents(tally.documents)
        return rows

    def _cut(self, group: list[Text]) -> tuple[list[Row], dict[bytes, Ints]]:
        rows, inputs = [], {}
        salt = f"{self.fingerprint} {self.encoder.precision}".encode()
        cuts = self.splitter.documents([(title, text) for _, title, text in group])
        for (number, _, _), passages in zip(group, cuts, strict=True):
            wanted = passages[:1] if self.truncate else passages
            readable = [passage for passage in wanted if self.splitter.can_read(passage)]
            self.tally.truncated += len(wanted) < len(passages)
            if not readable:
                self.tally.unreadable += bool(passages)
                rows.append(Row(number, 0, 0, None))
            for tokens, start, end in readable:
                input_hash = hashlib.sha256(salt + tokens.tobytes()).digest()[:16]
                inputs[input_hash] = tokens
                rows.append(Row(number, start, end, input_hash))
        return rows, inputs


def _groups(documents: Iterable[Text]) -> Iterator[list[Text]]:
    group, characters = [], 0
    for document in documents:
        group.append(document)
        characters += len(document[1]) + len(document[2]) + 16  # Blank ones must fill it too.
        if characters >= GROUP_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group
