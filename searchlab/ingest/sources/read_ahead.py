"""Reads a folder's files on all cores, and hands them over as if they were read one by one.

Workers read the files that are one document each. Files of records are streamed, so they stay here.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import zip_longest
from typing import NamedTuple

from searchlab.errors import SearchlabError, UnreadableError
from searchlab.ingest.file_documents import Contents
from searchlab.ingest.sources.source import Readings, Request, Source
from searchlab.threads import usable_cores
from searchlab.worker_process import WorkerPool, held_logs, log_again

ReadWhole = Callable[[Request], Contents | None]  # It is pickled, and gives None for records.

_MAX_WORKERS = 8  # One process writes all that they read.
_SECONDS_FOR_A_WORKER = 0.25  # of reading, which is more than it takes to start one
_SAMPLE_SECONDS = 0.03
_BATCH_FILES, _BATCH_BYTES, _BATCH_SECONDS = 32, 256 << 10, 0.05
# What waits in memory is limited by its files' sizes, and by how much more packed files give.
_BATCHES_AHEAD, _BYTES_AHEAD = 8, 8 << 20  # for each worker
_BATCH_GROWTH = 4_000_000  # characters


class _Outcome(NamedTuple):
    result: Contents | UnreadableError
    logs: list[logging.LogRecord]


class _Batch(NamedTuple):
    requests: list[Request]
    size: int
    outcomes: Future[list[_Outcome | None]]  # None, or none at all, leaves a file to this process.


def read_ahead(source: Source, requests: Iterable[Request], read_whole: ReadWhole) -> Readings:
    """The first files are read here, and their pace shows whether workers will pay for the rest."""
    waiting, pace = deque(requests), _Pace()
    while waiting and (workers := pace.workers_for(len(waiting))) < 2:
        yield pace.timed(source.read(*waiting.popleft()))
    if waiting and (pool := WorkerPool.start(workers, _read_batch, read_whole, [])):
        with closing(pool):
            batches = _batches(source, waiting, pace.batch_files())
            for batch in _submit_ahead(pool, read_whole, batches):
                for request, outcome in zip_longest(batch.requests, _outcomes(source, batch)):
                    yield _replay(outcome) if outcome else source.read(*request)
    else:
        yield from (source.read(*request) for request in waiting)


class _Pace:
    def __init__(self) -> None:
        self._cores = min(usable_cores(), _MAX_WORKERS)
        self._files, self._seconds, self._slowest = 0, 0.0, 0.0

    @contextmanager
    def timed(self, reading: AbstractContextManager[Contents]) -> Iterator[Contents]:
        self._files += 1
        start = time.thread_time()
        with reading as contents:
            seconds = time.thread_time() - start if contents.whole else 0
            self._seconds += seconds
            self._slowest = max(self._slowest, seconds)
            yield contents

    def workers_for(self, files: int) -> int:
        return min(self._cores, files, int(files * self._seconds_a_file() / _SECONDS_FOR_A_WORKER))

    def batch_files(self) -> int:
        """Slow files go one by one, so that a few of them still spread over all workers."""
        return int(_BATCH_SECONDS / max(self._seconds_a_file(), _BATCH_SECONDS / _BATCH_FILES)) or 1

    def _seconds_a_file(self) -> float:
        """0 until enough has been read to tell."""
        seconds = self._seconds - self._slowest  # That one may have imported its reader.
        return seconds / self._files if seconds > _SAMPLE_SECONDS else 0


def _batches(
    source: Source, waiting: deque[Request], most_files: int
) -> Iterator[tuple[list[Request], int]]:
    """Each with its size in bytes."""
    while waiting:
        requests: list[Request] = []
        size = 0
        while waiting and len(requests) < most_files and size < _BATCH_BYTES:
            requests.append(waiting.popleft())
            size += source.size(requests[-1].name)
        yield requests, size


def _submit_ahead(
    pool: WorkerPool, read_whole: ReadWhole, batches: Iterable[tuple[list[Request], int]]
) -> Iterator[_Batch]:
    ahead: deque[_Batch] = deque()
    for requests, size in batches:
        ahead.append(_Batch(requests, size, pool.submit(_read_batch, read_whole, requests)))
        while len(ahead) > pool.size and (
            len(ahead) > pool.size * _BATCHES_AHEAD
            or sum(batch.size for batch in ahead) > pool.size * _BYTES_AHEAD
        ):
            yield ahead.popleft()
    while ahead:
        yield ahead.popleft()


def _outcomes(source: Source, batch: _Batch) -> list[_Outcome | None]:
    try:
        return batch.outcomes.result()
    except SearchlabError as error:  # The worker has died.
        names = ", ".join(source.shown(request.name) for request in batch.requests)
        error.add_note(f"It was reading {names}.")
        raise


@contextmanager
def _replay(outcome: _Outcome) -> Iterator[Contents]:
    for record in outcome.logs:
        log_again(record)
    if isinstance(outcome.result, UnreadableError):
        raise outcome.result
    yield outcome.result


def _read_batch(read_whole: ReadWhole, requests: Sequence[Request]) -> list[_Outcome | None]:
    """This runs in a worker."""
    outcomes: list[_Outcome | None] = []
    growth = 0
    for request in requests:
        with held_logs() as logs:
            try:
                contents = read_whole(request)
            except UnreadableError as error:
                outcomes.append(_Outcome(error, logs))
                continue
            except Exception:  # The parent meets it too, in its turn and with its traceback.
                break
        if contents and contents.whole:
            growth += max(len(contents.whole.text) - contents.state.size, 0)
        if growth > _BATCH_GROWTH:  # The parent reads this one again, when it has room for it.
            break
        outcomes.append(contents and _Outcome(contents, logs))
    return outcomes
