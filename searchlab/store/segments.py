"""Keep the segments and their summary in step with the catalogue's documents."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import chain

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.arrays import Longs
from searchlab.checked_files import CheckedFile
from searchlab.errors import SearchlabError
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.store.catalog import Catalog
from searchlab.store.checksums import checked_file, verify_document
from searchlab.store.merge_policy import Occupancy, plan_merge
from searchlab.store.segment_builder import SegmentBuilder, summarize, write_segment
from searchlab.store.transaction import new_file

# Long documents close a segment early, which bounds the memory that building it takes.
SEGMENT_CHARACTERS = 32_000_000
# That much text has at least this many terms, give or take.
_SEGMENT_TERMS = SEGMENT_CHARACTERS // 16
_MUCH_TEXT = 4_000_000  # in one segment, from which a worker process is worth starting


class SegmentWriter:
    def __init__(self, catalog: Catalog, builder: SegmentBuilder) -> None:
        self.analyzer = catalog.analyzer()
        # Whether `finish` has work to do even if no document has changed.
        self.is_stale = catalog.setting("summary") is None
        self._thoroughly = self._purges = self._is_repair = False
        self._outdated: set[str] = set()
        self._catalog = catalog
        self._builder = builder
        self._numbers: list[int] = []
        self._fields: list[str] = []
        self._characters = 0

    def use_analyzer(self, analyzer: Analyzer) -> None:
        """Call it before `add`. Another analyzer means indexing every document again."""
        if analyzer != self.analyzer:
            self.analyzer, self.is_stale = analyzer, True
            self._outdated = set(self._catalog.segment_files())
        self._catalog.set_setting("analysis", asdict(analyzer))

    def compact(self) -> None:
        self.is_stale = self._thoroughly = True

    def purge(self) -> None:
        """Have every segment written again that holds a deleted or replaced document."""
        self.is_stale = self._purges = True

    def rebuild(self, damaged: Collection[str]) -> None:
        """Drop these files unread, and index again each document that no other segment has."""
        self._is_repair = True  # It keeps an altered document, which may be the only copy.
        self._catalog.executemany("DELETE FROM segments WHERE file = ?", zip(damaged))
        held = [Segment(file).numbers for file in self._files()]
        live, _ = self._live_documents()
        self._add_stored(np.setdiff1d(live, np.concatenate([*held, live[:0]])))
        self.is_stale = True

    def add(self, numbers: Sequence[int], titles: Sequence[str], texts: Sequence[str]) -> None:
        characters = sum(map(len, titles)) + sum(map(len, texts))
        is_too_long = self._characters + characters > SEGMENT_CHARACTERS
        if len(numbers) > 1 and (is_too_long or len(self._numbers) + len(numbers) > CAPACITY):
            for half in slice(len(numbers) // 2), slice(len(numbers) // 2, None):
                self.add(numbers[half], titles[half], texts[half])
            return
        self._numbers += numbers
        self._fields += chain.from_iterable(zip(titles, texts, strict=True))
        self._characters += characters
        if self._characters > _MUCH_TEXT:
            self._builder.expect_much()
        if len(self._numbers) == CAPACITY or self._characters >= SEGMENT_CHARACTERS:
            self._start_segment()

    def finish(self) -> None:
        """Write the last segment, merge what is small or mostly deleted, and summarise."""
        self._start_segment()
        numbers, ids = self._live_documents()
        self._builder.wait()
        self._merge(numbers)
        summary = new_file(self._catalog.folder, "summary")
        self._builder.submit(summarize, summary, self._files(), numbers, ids)
        self._builder.wait()
        self._catalog.set_setting("summary", summary.name)

    def _start_segment(self) -> None:
        if self._numbers:
            path = new_file(self._catalog.folder, "segment")
            self._catalog.execute("INSERT INTO segments VALUES (NULL, ?)", (path.name,))
            self._builder.submit(write_segment, path, self.analyzer, self._numbers, self._fields)
            self._numbers, self._fields, self._characters = [], [], 0

    def _files(self) -> list[CheckedFile]:
        return [checked_file(self._catalog, name) for name in self._catalog.segment_files()]

    def _merge(self, live_numbers: Longs) -> None:
        """Merging is indexing again from the catalogue: segments are small, and that is fast."""
        is_live = np.zeros(live_numbers.max(initial=0) + 2, bool)
        is_live[live_numbers] = True
        files, survivors, pieces = self._catalog.segment_files(), [], []
        for segment in map(Segment, self._files()):
            live = is_live.take(segment.numbers, mode="clip")
            terms = segment.title_lengths[live].sum() + segment.text_lengths[live].sum()
            survivors.append(segment.numbers[live])
            pieces.append(
                Occupancy(max(live.sum() / CAPACITY, terms / _SEGMENT_TERMS), live.mean())
            )
        outdated = {place for place, file in enumerate(files) if file in self._outdated}
        if self._purges:
            outdated |= {place for place, piece in enumerate(pieces) if piece.live_share < 1}
        for place in sorted({*plan_merge(pieces, self._thoroughly), *outdated}):
            self._catalog.execute("DELETE FROM segments WHERE file = ?", (files[place],))
            self._add_stored(survivors[place])
        self._start_segment()
        self._builder.wait()

    def _add_stored(self, numbers: Longs) -> None:
        for number, checksum, key, title, text, metadata in self._catalog.execute(
            "SELECT number, checksum, documents.id, title, text, metadata"
            " FROM json_each(?) JOIN documents ON number = value",
            (json.dumps(numbers.tolist()),),
        ):
            if not self._is_repair:
                verify_document(self._catalog.folder, checksum, (key, title, text, metadata))
            self.add([number], [title], [text])

    def _live_documents(self) -> tuple[Longs, bytes]:
        """Their numbers, and their ids with a NUL after each, in the ids' bytewise order."""
        numbers, ids = [np.empty(0, np.int64)], bytearray()
        cursor = self._catalog.execute("SELECT number, id FROM documents ORDER BY id")
        while rows := cursor.fetchmany(512):
            some_numbers, some_ids = zip(*rows, strict=True)
            numbers.append(np.array(some_numbers, np.int64))
            ids += "\0".join([*some_ids, ""]).encode()
        if len(ids) >= 1 << 31:
            raise SearchlabError("The ids of one index cannot exceed 2 GB in all.")
        return np.concatenate(numbers), bytes(ids)
