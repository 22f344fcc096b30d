"""A second Python process to call functions in, for work that cannot share this one.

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
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, TypeVar

from searchlab.errors import SearchlabError

Result = TypeVar("Result")


def usable_cores() -> int:
    can_be_limited = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if can_be_limited else os.cpu_count() or 1


class WorkerProcess:
    """It runs one call at a time, and ends by itself if its parent dies."""

    def __init__(self) -> None:
        # A relative entry would import the files of whatever folder the user is now in.
        folders = [entry for entry in map(str, sys.path) if Path(entry).is_absolute()]
        settings = {
            "PYTHONPATH": os.pathsep.join([*folders, str(Path(__file__).parents[1])]),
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
                logging.getLogger(reply.name).log(reply.levelno, "%s", reply.msg)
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
