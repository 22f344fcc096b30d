"""A job's vectors on their way to a commit: now and then, at its end, and when it is stopped."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats
from searchlab.vectors.passage_rows import PassageRow

log = logging.getLogger(__name__)

STOPPING_SECONDS = 1.0  # how long a job that is stopping waits for another writer


class ShardRows(NamedTuple):
    rows: list[PassageRow]
    vectors: Floats


class ShardCommit(NamedTuple):
    finished: ShardRows | None  # all the rows of some documents
    unfinished: ShardRows | None  # vectors of unfinished documents, for a later run to reuse
    is_stopping: bool


class ShardBuffer:
    """Ctrl-C can come between any two statements, so it is fit to be committed after each."""

    def __init__(
        self, write: Callable[[ShardCommit], None], seconds: float, most_rows: int
    ) -> None:
        self.vectors: dict[bytes | None, Floats] = {}
        self._write = write
        self._seconds, self._most_rows = seconds, most_rows
        self._rows: list[PassageRow] = []
        self._unsaved: dict[bytes, int] = {}  # the hashes that are in no commit, with documents
        self._opened = time.monotonic()

    def add_new(self, input_hash: bytes, vector: Floats, document: int) -> None:
        """A vector that the model has just made."""
        self.vectors[input_hash] = vector
        self._unsaved[input_hash] = document

    def add_finished(self, rows: list[PassageRow]) -> None:
        """All the rows of some documents. Their vectors must be here."""
        self._rows += rows

    @property
    def is_due(self) -> bool:
        size = max(len(self._rows), len(self._unsaved))
        return size >= self._most_rows or time.monotonic() - self._opened >= self._seconds

    def commit(self, still_needed: Sequence[bytes | None] = (), is_stopping: bool = False) -> None:
        # Rows are never written twice. If this is interrupted, only their vectors are kept.
        rows, self._rows = self._rows, []
        finished = {row.document for row in rows}
        unfinished = [
            PassageRow(document, 0, 0, key)
            for key, document in self._unsaved.items()
            if document not in finished
        ]
        if rows or unfinished:
            self._write(ShardCommit(self._stacked(rows), self._stacked(unfinished), is_stopping))
        self._unsaved = {}
        self.vectors = {key: self.vectors[key] for key in still_needed if key in self.vectors}
        self._opened = time.monotonic()

    def _stacked(self, rows: list[PassageRow]) -> ShardRows | None:
        vectors = [self.vectors[row.input_hash] for row in rows]
        return ShardRows(rows, np.array(vectors)) if rows else None


@contextmanager
def on_stop(commit: Callable[[], None]) -> Iterator[None]:
    """Commit if the block is interrupted or fails. A second Ctrl-C gives that up."""
    try:
        yield
    except BaseException as cause:
        try:
            commit()
        except Exception as error:  # It must not hide the cause.
            if str(error) != str(cause):  # A full disk is reported once.
                log.warning("The work since the last commit could not be kept: %s", error)
        raise
