"""Write segments in the background, in order, while the caller reads on."""

import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.errors import SearchlabError
from searchlab.lexical.inversion import build_segment
from searchlab.lexical.section_inversion import build_section_segment
from searchlab.worker_process import WorkerProcess, usable_cores

_BACKLOG = 2  # segments that wait in memory as text


class SegmentBuilder:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._jobs: deque[Future[None]] = deque()
        self._worker: WorkerProcess | None = None
        self._expects_much = self._is_worker_ready = False

    def expect_much(self) -> None:
        """Move to another process, which takes a second to start but then has a core to itself."""
        if not self._expects_much:
            self._expects_much = True
            self._jobs.append(self._pool.submit(self._start_worker))

    def submit(self, function: Callable[..., None], *arguments: object) -> None:
        self.wait(but=_BACKLOG)
        self._jobs.append(self._pool.submit(self._run, function, *arguments))

    def wait(self, but: int = 0) -> None:
        while len(self._jobs) > but:
            self._jobs.popleft().result()

    def close(self) -> None:
        """Nothing is written after this."""
        if self._worker:
            self._worker.stop()
        self._pool.shutdown(cancel_futures=True)
        if self._worker:
            self._worker.close()

    def _start_worker(self) -> None:
        """Inside another program, or if the worker cannot start, this thread does the work."""
        if usable_cores() > 1 and Path(sys.executable or "").name.lower().startswith("python"):
            with suppress(OSError, SearchlabError):
                self._worker = WorkerProcess()
                self._worker.call(_load_kernels)
                self._is_worker_ready = True

    def _run(self, function: Callable[..., None], *arguments: object) -> None:
        if self._worker and self._is_worker_ready:
            self._worker.call(function, *arguments)
        else:
            function(*arguments)


def _load_kernels() -> None:
    build_segment(Analyzer(), [1], ["title", "text"])


def write_segment(
    path: Path, analyzer: Analyzer, numbers: list[int], fields: list[str], outlines: list[str]
) -> None:
    """Records have no outlines."""
    if outlines:
        build_section_segment(analyzer, numbers, fields, outlines).write(path)
    else:
        build_segment(analyzer, numbers, fields).write(path)
