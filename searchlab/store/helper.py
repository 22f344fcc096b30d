"""A second Python process to call functions in, for work that would contend for Python's lock.

multiprocessing cannot do this for a library: forking is unsafe beside threads, and spawning runs
the caller's script again.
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
from typing import Any

from searchlab.errors import SearchlabError


class Helper:
    """One call at a time. It ends by itself if its owner dies."""

    def __init__(self) -> None:
        # NumPy's idle threads would spin on the owner's core.
        settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            start_new_session=True,  # Ctrl-C is for the owner to handle.
        )

    def call(self, function: Callable[..., None], *arguments: object) -> None:
        """What it raises or logs is raised or logged here."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests
        assert replies
        try:
            requests.write(pickle.dumps((function, arguments)))
            requests.flush()
            while isinstance(reply := pickle.load(replies), logging.LogRecord):
                logging.getLogger(reply.name).log(reply.levelno, "%s", reply.msg)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise SearchlabError(
                f"A helper process ended with status {self._process.wait()}, perhaps for want of "
                "memory; nothing was changed."
            ) from None
        if reply:
            raise reply

    def stop(self) -> None:
        """A call that is under way fails."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self.stop()


class _Relay(QueueHandler):
    def enqueue(self, record: Any) -> None:
        _reply(record)


def _reply(value: object) -> None:
    sys.stdout.buffer.write(pickle.dumps(value))
    sys.stdout.buffer.flush()


def _serve() -> None:
    gc.set_threshold(100_000)
    log = logging.getLogger("searchlab")
    log.setLevel(logging.INFO)
    log.addHandler(_Relay(None))  # type: ignore[arg-type]
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # The owner has gone.
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                function(*arguments)
            except Exception as error:
                _reply(error)
            else:
                _reply(None)
    os._exit(0)


if __name__ == "__main__":
    _serve()
