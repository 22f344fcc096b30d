"""Build segments in the background while the caller reads on.

One thread splits batches of text into words. Another stems, inverts and writes a full segment.
Both spend most of their time in kernels, which leave the GIL to the caller.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.term_cache import TermCache
from searchlab.lexical.section_draft import SectionDraft, add_sections
from searchlab.lexical.segment_draft import Rows, SegmentDraft

# A thread must wait for the GIL after each kernel, so a batch should be worth the wait.
_BATCH_CHARACTERS = 250_000
_BACKLOG = 4  # batches that wait in memory as text


class _Stage:
    """A thread that runs jobs in order. Whoever gets too far ahead of it waits."""

    def __init__(self, backlog: int) -> None:
        self._backlog = backlog
        self._pool = ThreadPoolExecutor(1)
        self._jobs: deque[Future[None]] = deque()
        self._has_failed = False

    def submit(self, job: Callable[..., None], *arguments: object) -> None:
        self.wait(but=self._backlog)
        self._jobs.append(self._pool.submit(self._run, job, *arguments))

    def wait(self, but: int = 0) -> None:
        while len(self._jobs) > but:
            self._jobs.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _run(self, job: Callable[..., None], *arguments: object) -> None:
        """No job follows a failed one, since kernels would trust the draft that it left."""
        if not self._has_failed:
            try:
                job(*arguments)
            except BaseException:
                self._has_failed = True
                raise


@dataclass
class _Open:
    draft: SegmentDraft
    batch: Rows = field(default_factory=Rows)  # the rows that it has yet to get
    characters: int = 0  # of those


class SegmentBuilder:
    """It has up to two segments open: one of records, and one of sections."""

    def __init__(self) -> None:
        self._splitting, self._inverting = _Stage(_BACKLOG), _Stage(0)
        self._open: dict[bool, _Open] = {}
        self._cache_for = lru_cache(maxsize=1)(TermCache)

    def add(
        self,
        analyzer: Analyzer,
        numbers: Sequence[int],
        fields: EncodedTexts,
        outlines: Sequence[str | None],
    ) -> None:
        """They are all records, or all have outlines. `fields` has each one's title and text."""
        if (has_sections := any(outlines)) not in self._open:
            kind = SectionDraft if has_sections else SegmentDraft
            self._open[has_sections] = _Open(kind(self._cache_for(analyzer)))
        segment = self._open[has_sections]
        if has_sections:  # This is all Python, so another thread would only fight for the GIL.
            texts = fields.decode()
            for document in zip(numbers, texts[0::2], texts[1::2], outlines, strict=True):
                add_sections(segment.batch, *document)
        else:
            segment.batch.numbers += numbers
            segment.batch.texts.append(fields)
        segment.characters += fields.characters
        if segment.characters >= _BATCH_CHARACTERS:
            self._hand_over(segment)

    def write(self, has_sections: bool, path: Path) -> None:
        """Close the open segment of this kind. Its file is there after `wait`."""
        self._hand_over(segment := self._open.pop(has_sections))
        self._splitting.submit(self._inverting.submit, _write, segment.draft, path)

    def wait(self) -> None:
        self._splitting.wait()
        self._inverting.wait()

    def close(self) -> None:
        """Nothing is written after this."""
        self._splitting.close()
        self._inverting.close()

    def _hand_over(self, segment: _Open) -> None:
        if segment.batch.numbers:
            self._splitting.submit(segment.draft.add, segment.batch)
            segment.batch, segment.characters = Rows(), 0


def _write(draft: SegmentDraft, path: Path) -> None:
    draft.finish().write(path)
