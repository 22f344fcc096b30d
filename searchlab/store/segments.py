"""Keep the segments and their summary in step with the catalogue's documents."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.arrays import Longs, distinct
from searchlab.lexical.segment import CAPACITY, Segment
from searchlab.store.block_writer import batches
from searchlab.store.catalog import Catalog
from searchlab.store.checksums import checked_file
from searchlab.store.merge_policy import Occupancy, plan_merge
from searchlab.store.segment_builder import SegmentBuilder
from searchlab.store.stored_documents import read_documents
from searchlab.store.summary_writer import SummaryWriter
from searchlab.store.transaction import new_file

# Long documents close a segment early, which bounds the memory that building it takes.
SEGMENT_CHARACTERS = 32_000_000
# That much text has at least this many terms, give or take.
_SEGMENT_TERMS = SEGMENT_CHARACTERS // 16
_FEWEST_MERGED = 4  # by a small commit, so that most of them merge nothing


@dataclass
class _Waiting:
    """How much the builder has of the next segment."""

    rows: int = 0
    characters: int = 0


class SegmentWriter:
    def __init__(self, catalog: Catalog, builder: SegmentBuilder) -> None:
        self.analyzer = catalog.analyzer()
        self.summary = SummaryWriter(catalog)
        # Whether `finish` has work to do even if no document has changed.
        self.is_stale = catalog.setting("summary") is None
        self._thoroughly = self._purges = self._is_repair = False
        self._outdated: set[str] = set()
        self._catalog = catalog
        self._builder = builder
        self._opened: dict[str, Segment] = {}
        self._misindexed: list[int] = []
        self._waiting = {False: _Waiting(), True: _Waiting()}  # by whether they have sections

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
        self.summary.start_over()
        self.summary.gather()
        live = self.summary.recent_numbers
        held = [segment.numbers for segment in self._recent().values()]
        self._add_stored(np.setdiff1d(live, np.concatenate([*held, live[:0]])))
        self.is_stale = True

    def index_again(self, number: int) -> None:
        """Have the segment written again that holds this document."""
        self.is_stale = True
        self._misindexed.append(number)

    def add(
        self, numbers: Sequence[int], fields: EncodedTexts, outlines: Sequence[str | None]
    ) -> None:
        """They are all records, or all have outlines. `fields` has each one's title and text."""
        cut = list(filter(None, outlines))
        waiting = self._waiting[bool(cut)]
        characters = fields.characters
        rows = len(numbers) + sum(len(json.loads(outline)) for outline in cut)
        is_too_long = waiting.characters + characters > SEGMENT_CHARACTERS
        if len(numbers) > 1 and (is_too_long or waiting.rows + rows > CAPACITY):
            half = len(numbers) // 2
            self.add(numbers[:half], fields.part(0, 2 * half), outlines[:half])
            self.add(numbers[half:], fields.part(2 * half, fields.size), outlines[half:])
            return
        if waiting.rows + rows > CAPACITY:
            waiting = self._start_segment(bool(cut))
        self._builder.add(self.analyzer, numbers, fields, outlines)
        waiting.rows += rows
        waiting.characters += characters
        if waiting.rows >= CAPACITY or waiting.characters >= SEGMENT_CHARACTERS:
            self._start_segment(bool(cut))

    def finish(self) -> None:
        """Write the last segment, merge what is small or mostly deleted, and summarise."""
        self._start_segments()
        self.summary.gather()
        self._builder.wait()
        may_rewrite_any = self._thoroughly or self._purges or self._outdated or self._misindexed
        recent_rows = sum(map(len, self._recent().values()))
        if may_rewrite_any or not self.summary.is_delta_small(recent_rows):
            self.summary.drop_base()
        self._merge()
        self.summary.write(list(self._recent().values()))

    def _start_segment(self, has_sections: bool) -> "_Waiting":
        if self._waiting[has_sections].rows:
            path = new_file(self._catalog.folder, "segment")
            self._catalog.execute("INSERT INTO segments VALUES (NULL, ?)", (path.name,))
            self._builder.write(has_sections, path)
            self._waiting[has_sections] = _Waiting()
        return self._waiting[has_sections]

    def _start_segments(self) -> None:
        for has_sections in self._waiting:
            self._start_segment(has_sections)

    def _recent(self) -> dict[str, Segment]:
        """The segments that the summary's base does not cover, by their files."""
        files = self._catalog.segment_files()[self.summary.settled_segments :]
        for file in set(files) - self._opened.keys():
            self._opened[file] = Segment(checked_file(self._catalog, file))
        return {file: self._opened[file] for file in files}

    def _merge(self) -> None:
        """Merging is indexing again from the catalogue: segments are small, and that is fast."""
        recent, live_numbers = self._recent(), self.summary.recent_numbers
        is_live = np.zeros(int(live_numbers.max(initial=0)) + 2, bool)
        is_live[live_numbers] = True
        files, survivors, pieces = list(recent), [], []
        outdated = {place for place, file in enumerate(files) if file in self._outdated}
        kinds: dict[bool, list[int]] = {False: [], True: []}  # Records never join sections.
        for place, segment in enumerate(recent.values()):
            live = is_live.take(segment.numbers, mode="clip")
            terms = segment.title_lengths[live].sum() + segment.text_lengths[live].sum()
            survivors.append(distinct(segment.numbers[live]))  # Sections share their number.
            pieces.append(
                Occupancy(max(live.sum() / CAPACITY, terms / _SEGMENT_TERMS), live.mean())
            )
            kinds[segment.has_sections].append(place)
            if (self._purges and not live.all()) or np.isin(survivors[-1], self._misindexed).any():
                outdated.add(place)
        fewest = _FEWEST_MERGED if self.summary.settled_segments else 2
        for places in kinds.values():
            chosen = plan_merge([pieces[place] for place in places], self._thoroughly, fewest)
            outdated.update(places[choice] for choice in chosen)
        for place in sorted(outdated):
            self._catalog.execute("DELETE FROM segments WHERE file = ?", (files[place],))
            self._add_stored(survivors[place])
        self._start_segments()
        self._builder.wait()

    def _add_stored(self, numbers: Longs) -> None:
        documents = read_documents(self._catalog, numbers.tolist(), verify=not self._is_repair)
        fields = attrgetter("number", "title", "text", "outline")
        for _, alike in groupby(documents, lambda stored: bool(stored.outline)):
            for batch in batches(alike):
                kept, titles, texts, outlines = zip(*map(fields, batch), strict=True)
                self.add(kept, EncodedTexts.of_records(titles, texts), outlines)
