"""Ranked documents as a reader sees them: with a snippet or a passage, and its place in a file."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote

import numpy as np

from searchlab.analysis.snippets import Focus, Highlights, Snippet, Span, mark
from searchlab.analysis.terminal_codes import strip_terminal_codes, without_terminal_codes
from searchlab.arrays import Ints
from searchlab.errors import SearchlabError, UnreadableError, UsageError
from searchlab.ingest.fields import find_field
from searchlab.ingest.file_state import inspect
from searchlab.ingest.formats import TEXTLESS_FORMATS
from searchlab.ingest.parts import ImagePart
from searchlab.ingest.pictures import as_thumbnail
from searchlab.ingest.sections import Section
from searchlab.messages import printable, printable_lines, shortened
from searchlab.ranking.contract import Explanation, Trace
from searchlab.ranking.excerpts import best_within, file_focus, file_passages, record_passages
from searchlab.search.section_snippets import winning_snippets
from searchlab.search.winning_passages import Winners
from searchlab.store.file_fields import with_file_fields
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument

MAX_THUMBNAIL = 4096
_HEADING_CHARACTERS = 80
_IN_FRAGMENTS = "!$&'()*+,;=:@/?"  # what a URL's fragment may hold unencoded
# The server's OpenAPI description then has each field's docstring.
DESCRIBED_FIELDS = {"use_attribute_docstrings": True}


@dataclass(frozen=True)
class Hit:
    rank: int  # from 1
    id: str
    score: float
    title: str
    snippet: str
    metadata: dict[str, Any]
    highlights: Highlights = ()
    """The ranges of `snippet` that match the query, counted in Unicode code points."""
    path: str | None = None
    """For a document that is a file, as are `line`, `page` and `changed`."""
    line: int | None = None
    page: int | None = None
    changed: bool | None = None
    """Whether the file has changed or gone since it was indexed."""
    explanation: Explanation | None = None
    is_picture: bool = False
    span: Span | None = None
    """The characters of the document's text that `snippet` shows."""
    moved: int | None = None
    """Side by side: the places that it rose from the first list, if it is in that one's top 100."""
    section: list[str] = field(default_factory=list)
    """The headings above the snippet, from the outermost. A record has none."""
    url: str | None = None
    """A file's `file:` URL, which ends in the section's anchor if it has one."""

    __pydantic_config__: ClassVar = DESCRIBED_FIELDS

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        fields = vars(self) | {"explanation": self.explanation and asdict(self.explanation)}
        fields["is_picture"] = self.is_picture or None
        if self.path is None and not self.section:
            fields["section"] = None
        if not with_highlights:
            fields |= {"highlights": None, "span": None}
        return {key: value for key, value in fields.items() if value is not None}

    @property
    def plain_title(self) -> str:
        """The title, or else the id, on one line and safe to print on a terminal."""
        return printable(strip_terminal_codes(self.title)).strip() or printable(self.id)

    @property
    def plain_section(self) -> str:
        """The headings on one line, safe for a terminal, less a first one that the title says."""
        headings = self.section
        if headings and re.search(rf"(?i)(?<!\w){re.escape(headings[0])}(?!\w)", self.title):
            headings = headings[1:]
        shown = (shortened(strip_terminal_codes(text), _HEADING_CHARACTERS) for text in headings)
        return printable(" › ".join(shown))

    @property
    def plain_snippet(self) -> str:
        """The snippet on one line, and safe to print on a terminal."""
        return printable(" ".join(strip_terminal_codes(self.snippet).split()))

    def highlighted(self, mark: Callable[[str], str] = "**{}**".format) -> str:
        """The snippet, safe to print on a terminal, with each match replaced by `mark(match)`."""
        text, highlights = without_terminal_codes(self.snippet, self.highlights)
        text = printable_lines(text)
        for start, end in reversed(highlights):
            text = text[:start] + mark(text[start:end]) + text[end:]
        return text


@dataclass(frozen=True)
class HitList:
    ranker: str
    hits: list[Hit]

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        hits = [
            hit.as_json(with_highlights=with_highlights) | {"moved": hit.moved} for hit in self.hits
        ]
        return {"ranker": self.ranker, "hits": hits}


class ScoredPassage(NamedTuple):
    score: float
    document: StoredDocument
    start: int
    end: int
    section: Section


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    source: str  # the file that it was read from, or "-"
    is_picture: bool = False

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value or key != "is_picture"}


def whole_document(snapshot: Snapshot, key: str) -> Document:
    [stored] = snapshot.documents_at([snapshot.ordinal_of(str(key))])
    source, file = snapshot.file(stored.file)
    path = str(Path(source.path, file.name))
    metadata = _metadata(snapshot, stored)
    return Document(
        stored.id, stored.title, stored.text, metadata, path, file.format in TEXTLESS_FORMATS
    )


def thumbnail(snapshot: Snapshot, key: str, size: int) -> bytes:
    if not isinstance(size, int) or not 1 <= size <= MAX_THUMBNAIL:
        raise UsageError(f"A thumbnail's size is from 1 to {MAX_THUMBNAIL:,} pixels, not {size!r}.")
    [stored] = snapshot.documents_at([snapshot.ordinal_of(str(key))])
    for part in snapshot.parts(stored):
        if isinstance(part, ImagePart):
            return as_thumbnail(part.read(2 * size), size)
    raise SearchlabError(f"The document {stored.id!r} is not a picture.")


def document_hits(trace: Trace, focus: Focus, ordinals: Ints, scores: Sequence[float]) -> list[Hit]:
    snapshot = trace.batch.snapshot
    documents = snapshot.documents_at(ordinals)
    parts = zip(documents, scores, winning_snippets(trace, focus, ordinals, documents), strict=True)
    return [
        make_hit(snapshot, rank, document, score, *shown)
        for rank, (document, score, shown) in enumerate(parts, 1)
    ]


def best_passages(
    trace: Trace, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[ScoredPassage]:
    """A document's best passage gets the document's score, and its other passages get less.

    A passage that matches 10% worse than its document's best loses 10% of the top hit's score.
    """
    found, winners = [], Winners(trace, ordinals)
    documents = trace.batch.snapshot.documents_at(ordinals)
    for ordinal, document, score in zip(ordinals.tolist(), documents, scores, strict=True):
        passages = _matched_passages(trace, winners, focus, ordinal, document, count)
        for span, section, match in passages:
            loss = (1 - match) * abs(scores[0])
            found.append(ScoredPassage(score - loss, document, *span, section))
    return sorted(found, key=lambda passage: -passage.score)[:count]


def _matched_passages(
    trace: Trace, winners: Winners, focus: Focus, ordinal: int, stored: StoredDocument, count: int
) -> Iterator[tuple[Span, Section, float]]:
    """Those that match at all, or else the first. In a file, the one that won matches best."""
    batch, text, sections = trace.batch, stored.text, stored.sections()
    if stored.outline and text:
        focus = file_focus(batch, 0, focus)
        spans, matches = file_passages(batch, focus, ordinal, text, sections, count)
        place, won = winners.passage(ordinal, text, sections, focus)
        is_winner = best_within(spans, [won], np.ones(1, np.float32), 0) > 0
        if not is_winner.any():
            spans, matches, is_winner = (
                [*spans, won],
                np.append(matches, 0),
                np.append(is_winner, True),
            )
        winner = int(np.where(is_winner, matches, -1).argmax())
        yield spans.pop(winner), sections[place], 1
        matches = np.delete(matches, winner)
    else:
        spans, matches = record_passages(batch, 0, focus, ordinal, text)
        if not matches.any():
            yield spans[0], sections[0], 1
    for span, match in zip(spans, matches.tolist(), strict=True):
        if match > 0:
            place = bisect_right(sections, span[0], key=lambda section: section.start) - 1
            yield span, sections[place], match


def passage_hits(
    trace: Trace, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[Hit]:
    snapshot, in_files = trace.batch.snapshot, file_focus(trace.batch, 0, focus)
    hits: list[Hit] = []
    for score, stored, start, end, section in best_passages(trace, focus, ordinals, scores, count):
        text = stored.text[start:end] or stored.title
        start += len(text) - len(text.lstrip())
        [marked] = mark(snapshot.analyzer, in_files if stored.outline else focus, [text.strip()])
        shown = marked.whole()._replace(place=start, span=(start, start + len(text.strip())))
        hits.append(make_hit(snapshot, len(hits) + 1, stored, score, shown, section))
    return hits


def make_hit(
    snapshot: Snapshot,
    rank: int,
    stored: StoredDocument,
    score: float,
    shown: Snippet,
    section: Section,
) -> Hit:
    source, file = snapshot.file(stored.file)
    place: dict[str, Any] = {}
    metadata = _metadata(snapshot, stored)
    span = shown.span if stored.text else None
    if file.layout or file.format in TEXTLESS_FORMATS:
        path = Path(source.path, file.name)
        try:
            changed = not inspect(path, file.state).is_same
        except UnreadableError:
            changed = True
        place = {"path": str(path), "changed": changed}
    if file.layout:
        place[file.layout.unit] = file.layout.locate(stored.text, shown.place)
    elif file.format in TEXTLESS_FORMATS:
        place["is_picture"] = True
        shown = Snippet(f"A picture, {metadata.get('width')} × {metadata.get('height')}", (), 0)
    if "path" in place:
        anchor = f"page={place['page']}" if "page" in place else section.anchor
        fragment = quote(anchor, _IN_FRAGMENTS, errors="replace")
        place["url"] = path.absolute().as_uri() + "#" * bool(fragment) + fragment
    listed = rank, stored.id, score, stored.title, shown.text, metadata, shown.highlights
    return Hit(*listed, span=span, section=list(section.headings), **place)


def _metadata(snapshot: Snapshot, stored: StoredDocument) -> dict[str, Any]:
    return with_file_fields(_labelled(snapshot, stored), *snapshot.file(stored.file))


def _labelled(snapshot: Snapshot, stored: StoredDocument) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(stored.metadata)
    labels = snapshot.labels.of(stored.number)
    if not labels:
        return fields
    filled = [key for key, value in fields.items() if value is not None]
    return fields | {
        find_field(fields, [name]) or name: label
        for name, label in labels.items()
        if not find_field(filled, [name])
    }
