"""Write segments and summaries in the background, in order, while the caller reads on."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.strings import Strings
from searchlab.arrays import Longs
from searchlab.lexical.inversion import build_segment
from searchlab.lexical.segment import Segment
from searchlab.lexical.summary import write_summary
from searchlab.store.helper import Helper

_BACKLOG = 2  # segments that wait in memory as text


class Builder:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._jobs: deque[Future[None]] = deque()
        self._helper: Helper | None = None

    def expect_much(self) -> None:
        """Move to another process, which takes a second to start but then has a core to itself."""
        if self._helper is None and (os.cpu_count() or 1) > 1:
            self.wait()
            self._helper = Helper()
            self._submit(_load_kernels)

    def segment(
        self, path: Path, analyzer: Analyzer, numbers: list[int], fields: list[str]
    ) -> None:
        self.wait(but=_BACKLOG)
        self._submit(_write_segment, path, analyzer, numbers, fields)

    def summary(self, path: Path, segments: list[Path], numbers: Longs, ids: Strings) -> None:
        self._submit(_write_summary, path, segments, numbers, ids.text.tobytes())

    def wait(self, but: int = 0) -> None:
        while len(self._jobs) > but:
            self._jobs.popleft().result()

    def close(self) -> None:
        """Nothing is written after this."""
        if self._helper:
            self._helper.stop()
        self._pool.shutdown(cancel_futures=True)
        if self._helper:
            self._helper.close()

    def _submit(self, function: Callable[..., None], *arguments: object) -> None:
        call = (self._helper.call, function) if self._helper else (function,)
        self._jobs.append(self._pool.submit(*call, *arguments))


def _load_kernels() -> None:
    build_segment(Analyzer(), [1], ["title", "text"])


def _write_segment(path: Path, analyzer: Analyzer, numbers: list[int], fields: list[str]) -> None:
    build_segment(analyzer, numbers, fields).write(path)


def _write_summary(path: Path, segments: list[Path], numbers: Longs, ids: bytes) -> None:
    write_summary(path, list(map(Segment.open, segments)), numbers, Strings.from_bytes(ids))
