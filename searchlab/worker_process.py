"""Other Python processes to call functions in, for work that cannot share this one.

multiprocessing and concurrent.futures cannot do this for a library: forking is unsafe beside
threads, and spawning runs the caller's script again. loky avoids both, but its workers import from
the current folder, which may hold a stranger's files, and they do not watch for the parent's death.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace
from typing import BinaryIO, Self, TypeVar

from searchlab.errors import SearchlabError

Result = TypeVar("Result")


class WorkerProcess:
    """It runs one call at a time, and ends by itself if its parent dies."""

    def __init__(self) -> None:
        # A relative entry would import the files of whatever folder the user is now in.
        folders = [entry for entry in map(str, sys.path) if Path(entry).is_absolute()]
        if (home := str(Path(__file__).parents[1])) not in folders:
            folders.insert(0, home)  # Another copy of this package may be installed.
        settings = {
            "PYTHONPATH": os.pathsep.join(folders),
            "PYTHONUTF8": str(sys.flags.utf8_mode),  # so that it spells files' names as we do
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin on the parent's core.
        }
        reading, writing = os.pipe()  # Not stdout, where Python's start-up files may print.
        self._replies = os.fdopen(reading, "rb")
        with os.fdopen(writing, "wb"):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(writing)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[writing],
                env=os.environ | settings,
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """What it raises or logs is raised or logged here."""
        requests = self._process.stdin
        assert requests
        try:
            requests.write(pickle.dumps((function, arguments)))
            requests.flush()
            while isinstance(reply := pickle.load(self._replies), logging.LogRecord):
                log_again(reply)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise SearchlabError(
                f"A helper process ended with status {self._process.wait()}, perhaps for want of "
                "memory; nothing was changed."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        result: Result = reply
        return result

    def stop(self) -> None:
        """A call that is under way fails."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._replies, self._process:
            self.stop()


class WorkerPool:
    """Calls start in the order of their submission, each in whichever worker is free."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._idle: SimpleQueue[WorkerProcess] = SimpleQueue()
        self._threads = ThreadPoolExecutor(size)
        self._workers: list[WorkerProcess] = []

    @classmethod
    def start(cls, size: int, trial: Callable[..., object], *arguments: object) -> Self | None:
        """None inside a program that is not Python, or if a worker fails at the trial call."""
        if not Path(sys.executable or "").name.lower().startswith("python"):
            return None
        with suppress(Exception), ExitStack() as on_failure:
            on_failure.callback((pool := cls(size)).close)
            for _ in range(size):
                pool._workers.append(WorkerProcess())
                pool._idle.put(pool._workers[-1])
            for call in [pool.submit(trial, *arguments) for _ in range(size)]:
                call.result()
            on_failure.pop_all()
            return pool
        return None

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        return self._threads.submit(self._call, function, *arguments)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()  # This frees the threads that wait for them.
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _call(self, function: Callable[..., Result], *arguments: object) -> Result:
        worker = self._idle.get()
        try:
            return worker.call(function, *arguments)
        finally:
            self._idle.put(worker)


@contextmanager
def held_logs() -> Iterator[list[logging.LogRecord]]:
    """In a worker, collect what is logged, for the parent to `log_again` when it chooses."""
    log = logging.getLogger("searchlab")
    records: list[logging.LogRecord] = []
    usual, log.handlers = log.handlers, [QueueHandler(SimpleNamespace(put_nowait=records.append))]
    try:
        yield records
    finally:
        log.handlers = usual


def log_again(record: logging.LogRecord) -> None:
    logging.getLogger(record.name).log(record.levelno, "%s", record.msg)


def _serve(replies: BinaryIO) -> None:
    def reply(value: object) -> None:
        replies.write(pickle.dumps(value))
        replies.flush()

    gc.set_threshold(100_000)
    log = logging.getLogger("searchlab")
    log.setLevel(logging.INFO)
    log.addHandler(QueueHandler(SimpleNamespace(put_nowait=reply)))
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # The parent has gone.
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = function(*arguments)
            except Exception as error:
                reply(error)
            else:
                reply(result)
    os._exit(0)


if __name__ == "__main__":
    _serve(os.fdopen(int(sys.argv[1]), "wb"))
