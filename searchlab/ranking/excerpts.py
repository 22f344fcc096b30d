"""Which part of a long document a stage reads, and the terms of that part."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from searchlab.analysis.analyzer import STOPPED
from searchlab.analysis.marks import Focus, Span, relevances
from searchlab.analysis.snippets import snippet
from searchlab.analysis.strings import Strings
from searchlab.arrays import Array, Floats, Ints, Longs, Matrix, Out
from searchlab.ingest.sections import WINDOW, Section, last_ending, window_cuts
from searchlab.kernels import kernel, subroutine
from searchlab.ranking.query_batch import PassageCosines, QueryBatch
from searchlab.store.stored_documents import StoredDocument

_PASSAGE_CHARACTERS = 1200
_EXCERPT_CHARACTERS = 4000


class Excerpt(NamedTuple):
    title: str  # the document's, and the headings above the text
    text: str
    start: int = 0  # in the document's text


def excerpts(
    batch: QueryBatch,
    row: int,
    ordinals: Ints,
    documents: Sequence[StoredDocument],
    size: int = WINDOW,
) -> Iterator[Excerpt]:
    """Of a file longer than `size`, its best section. Of any other document, all."""
    is_cut = [bool(document.outline) and len(document.text) > size for document in documents]
    by_words = iter(batch.section_scores(row, ordinals[is_cut]) if any(is_cut) else ())
    for ordinal, document, cut in zip(ordinals.tolist(), documents, is_cut, strict=True):
        if not cut:
            yield Excerpt(document.title, document.text)
            continue
        sections = document.sections()
        best = _section_matches(sections, next(by_words), batch.passages(ordinal, row=row)).argmax()
        section, end = sections[best], _end_with_subsections(sections[best:])
        text = document.text[section.start : end]
        yield Excerpt(full_title(document.title, section), text, section.start)


def full_title(title: str, section: Section) -> str:
    """The title, and the headings that the section's own text does not have."""
    above = section.headings if section.is_continued else section.headings[:-1]
    return " > ".join(dict.fromkeys(filter(None, [title, *above])))


def term_counts(batch: QueryBatch, row: int, ordinals: Ints) -> tuple[Strings, Longs]:
    """The documents' terms, and their counts as (documents, terms).

    A long document is about many things, so only the part near its match is counted.
    """
    snapshot, texts = batch.snapshot, []
    found = excerpts(batch, row, ordinals, snapshot.documents_at(ordinals), _EXCERPT_CHARACTERS)
    for ordinal, (title, text, offset) in zip(ordinals.tolist(), found, strict=True):
        start = 0
        if (spare := len(text) - _EXCERPT_CHARACTERS) > 0:
            if seen := batch.passages(ordinal, row=row):
                place = seen.best[0] - offset
            else:
                place = snippet(snapshot.analyzer, batch.focus(row), text).place
            start = min(max(place - _EXCERPT_CHARACTERS // 4, 0), spare)
        # With no text, the title is only a file's name, such as IMG_0042.jpg.
        title = "" if snapshot.is_textless(ordinal) else title[:_EXCERPT_CHARACTERS]
        texts.append(f"{title} {text[start : start + _EXCERPT_CHARACTERS]}")
    tokens = snapshot.analyzer.analyze(texts)
    terms, kept = tokens.dictionary.strings, tokens.terms != STOPPED
    cells = np.repeat(np.arange(len(texts)), np.diff(tokens.offsets)) * terms.size + tokens.terms
    counts = np.bincount(cells[kept], minlength=len(texts) * terms.size)
    return terms, counts.reshape(len(texts), terms.size)


def file_focus(batch: QueryBatch, row: int, focus: Focus) -> Focus:
    """With the query's identifiers and camelCase parts, which only files are searched by."""
    counts = batch.bags.wordings[row].identifiers if batch.bags.wordings else {}
    typed = set(focus.terms)
    names = [name for name in counts if name not in typed]
    idf = batch.snapshot.searcher.idf(names).tolist()
    weights = {name: counts[name] * rarity for name, rarity in zip(names, idf, strict=True)}
    return focus._replace(identifiers=weights)


def record_passages(
    batch: QueryBatch, row: int, focus: Focus, ordinal: int, text: str
) -> tuple[list[Span], Array]:
    """A text's passages, and how each matches by words and by the batch's guide, up to 1."""
    seen = batch.passages(ordinal, row=row)
    if seen and _cover(seen.spans, text, 0, len(text)):
        return seen.spans, _blended(_relevances(batch, focus, text, seen.spans), seen.cosines)
    if seen and _cover(seen.spans, text, 0, seen.spans[-1][1]):
        seen = None  # The model read only its start.
    spans = list(_longest_passages(text))
    cosines = seen and best_within(spans, *seen, 0)
    return spans, _blended(_relevances(batch, focus, text, spans), cosines)


def file_passages(
    batch: QueryBatch, focus: Focus, ordinal: int, text: str, sections: list[Section], count: int
) -> tuple[list[Span], Array]:
    """The same for so many of a file's best sections. No passage crosses a section's end."""
    [scores] = batch.section_scores(0, np.array([ordinal], np.int32))
    seen, spans, by_words = batch.passages(ordinal), [], []
    best = np.argsort(-_section_matches(sections, scores, seen), kind="stable")[:count]
    for place in sorted(best):
        start, end = sections[place][:2]
        passages = passages_in((start, end), seen.spans) if seen else []
        if not passages or not _cover(passages, text, start, end):
            cuts = window_cuts(text, start, end, _PASSAGE_CHARACTERS)
            passages = list(pairwise([start, *cuts, end]))
        shares = _relevances(batch, focus, text, passages)
        spans += passages
        by_words += list(scores[place] * (shares if shares.any() else shares + 1))
    cosines = seen and best_within(spans, seen.spans, seen.cosines, 0)
    return spans, _blended(scaled_to_best(by_words), cosines)


def best_place(batch: QueryBatch, row: int, ordinal: int, excerpt: Excerpt, is_file: bool) -> int:
    """The character at which an excerpt's best passage matches best."""
    focus, text = batch.focus(row), excerpt.text
    if is_file:
        return snippet(batch.snapshot.analyzer, file_focus(batch, row, focus), text).place
    spans, matches = record_passages(batch, row, focus, ordinal, text)
    start, end = spans[matches.argmax()]
    return start + snippet(batch.snapshot.analyzer, focus, text[start:end]).place


def passages_in(section: Span, passages: Sequence[Span]) -> list[Span]:
    """Those that belong to a section, cut to its ends."""
    low, high = section
    first = bisect_right(passages, low, key=itemgetter(1))
    near = passages[first : bisect_left(passages, high, key=itemgetter(0))]
    return [
        (max(start, low), min(end, high)) for start, end in near if _belongs(start, end, low, high)
    ]


def best_within(
    spans: Sequence[Span], passages: Sequence[Span], scores: Floats, default: float
) -> Floats:
    """For each span, the best score of the passages that belong to it, and at least `default`."""
    best = np.full(len(spans), default, np.float32)
    _raise_to_best(np.array(spans, np.int64), np.array(passages, np.int64), scores, best)
    return best


def scaled_to_best(values: Sequence[float] | Array) -> Array:
    positive = np.maximum(values, 0)
    shares: Array = positive / (positive.max() or 1)
    return shares


@kernel
def _raise_to_best(
    spans: Matrix[Longs], passages: Matrix[Longs], scores: Floats, best: Out[Floats]
) -> None:
    """Both are in order. Any score replaces a NaN."""
    first = 0
    for place, span in enumerate(spans):
        while first < len(passages) and passages[first, 1] <= span[0]:
            first += 1
        for passage in range(first, len(passages)):
            start, end = passages[passage, 0], passages[passage, 1]
            if start >= span[1]:
                break
            if _belongs(start, end, span[0], span[1]) and not scores[passage] <= best[place]:
                best[place] = scores[passage]


@subroutine
def _belongs(start: int, end: int, low: int, high: int) -> bool:
    """Whether a passage and a span share at least half of the shorter one."""
    return 2 * (min(end, high) - max(start, low)) >= min(end - start, high - low)


def _cover(passages: Sequence[Span], text: str, start: int, end: int) -> bool:
    """Whether they leave out no word of these characters."""
    gaps = pairwise([(start, start), *passages, (end, end)])
    return not any(text[one[1] : other[0]].strip() for one, other in gaps)


def _section_matches(sections: list[Section], scores: Floats, seen: PassageCosines | None) -> Array:
    spans = [(section.start, section.end) for section in sections]
    return _blended(scaled_to_best(scores), seen and best_within(spans, *seen, 0))


def _blended(by_words: Array, cosines: Floats | None) -> Array:
    return by_words if cosines is None else scaled_to_best(by_words + scaled_to_best(cosines))


def _relevances(batch: QueryBatch, focus: Focus, text: str, spans: Sequence[Span]) -> Array:
    texts = [text[start:end] for start, end in spans]
    return scaled_to_best(relevances(batch.snapshot.analyzer, focus, texts)[0])


def _end_with_subsections(sections: Sequence[Section]) -> int:
    """A short section may say little more than its heading, and leave the rest to them."""
    start, end, headings = sections[0][:3]
    for later in sections[1:]:
        if later.headings[: len(headings)] != headings or end - start > _PASSAGE_CHARACTERS // 4:
            break
        end = later.end
    return end


def _longest_passages(text: str) -> Iterator[Span]:
    start = 0
    while len(text) - start > _PASSAGE_CHARACTERS:
        limit = start + _PASSAGE_CHARACTERS
        end = last_ending(text, start + _PASSAGE_CHARACTERS // 2, limit) or limit
        yield start, end
        start = end
    yield start, len(text)
