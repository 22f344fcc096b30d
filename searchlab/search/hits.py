"""Ranked documents as a reader sees them: with a snippet or a passage, and its place in a file."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from searchlab.analysis.snippets import Focus, Highlights, Snippet, Span, mark, snippets
from searchlab.analysis.terminal_codes import strip_terminal_codes, without_terminal_codes
from searchlab.arrays import Ints
from searchlab.errors import SearchlabError, UnreadableError, UsageError
from searchlab.ingest.fields import find_field
from searchlab.ingest.file_state import inspect
from searchlab.ingest.formats import TEXTLESS_FORMATS
from searchlab.ingest.parts import ImagePart
from searchlab.ingest.pictures import as_thumbnail
from searchlab.messages import printable, printable_lines
from searchlab.ranking.contract import Explanation
from searchlab.ranking.excerpts import passage_matches
from searchlab.ranking.query_batch import QueryBatch
from searchlab.store.file_fields import with_file_fields
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument

MAX_THUMBNAIL = 4096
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

    __pydantic_config__: ClassVar = DESCRIBED_FIELDS

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        fields = vars(self) | {"explanation": self.explanation and asdict(self.explanation)}
        fields["is_picture"] = self.is_picture or None
        if not with_highlights:
            fields |= {"highlights": None, "span": None}
        return {key: value for key, value in fields.items() if value is not None}

    @property
    def plain_title(self) -> str:
        """The title, or else the id, on one line and safe to print on a terminal."""
        return printable(strip_terminal_codes(self.title)).strip() or printable(self.id)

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


def document_hits(
    batch: QueryBatch, focus: Focus, ordinals: Ints, scores: Sequence[float]
) -> list[Hit]:
    snapshot = batch.snapshot
    documents = snapshot.documents_at(ordinals)
    texts = [document.text or document.title for document in documents]
    parts = zip(documents, scores, snippets_of(batch, focus, ordinals, texts), strict=True)
    return [make_hit(snapshot, rank, *part) for rank, part in enumerate(parts, 1)]


def snippets_of(
    batch: QueryBatch, focus: Focus, ordinals: Ints, texts: Sequence[str]
) -> Iterator[Snippet]:
    """Of snippets that match equally well, prefer the one in a model's best passage."""
    hints = [seen.best[0] if seen else 0 for seen in map(batch.passages, ordinals.tolist())]
    return snippets(batch.snapshot.analyzer, focus, texts, hints)


def best_passages(
    batch: QueryBatch, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[ScoredPassage]:
    """A document's best passage gets the document's score, and its other passages get less.

    A passage that matches 10% worse than its document's best loses 10% of the top hit's score.
    """
    found = []
    documents = batch.snapshot.documents_at(ordinals)
    for ordinal, document, score in zip(ordinals.tolist(), documents, scores, strict=True):
        spans, matches = passage_matches(batch, 0, focus, ordinal, document.text)
        for place, (span, match) in enumerate(zip(spans, matches.tolist(), strict=True)):
            if match > 0 or (place == 0 and not matches.any()):
                loss = (1 - (match or 1)) * abs(scores[0])
                found.append(ScoredPassage(score - loss, document, *span))
    return sorted(found, key=lambda passage: -passage.score)[:count]


def passage_hits(
    batch: QueryBatch, focus: Focus, ordinals: Ints, scores: Sequence[float], count: int
) -> list[Hit]:
    snapshot = batch.snapshot
    hits: list[Hit] = []
    for score, stored, start, end in best_passages(batch, focus, ordinals, scores, count):
        text = stored.text[start:end] or stored.title
        start += len(text) - len(text.lstrip())
        [marked] = mark(snapshot.analyzer, focus, [text.strip()])
        shown = marked.whole()._replace(place=start, span=(start, start + len(text.strip())))
        hits.append(make_hit(snapshot, len(hits) + 1, stored, score, shown))
    return hits


def make_hit(
    snapshot: Snapshot, rank: int, stored: StoredDocument, score: float, shown: Snippet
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
    listed = rank, stored.id, score, stored.title, shown.text, metadata, shown.highlights
    return Hit(*listed, span=span, **place)


def _metadata(snapshot: Snapshot, stored: StoredDocument) -> dict[str, Any]:
    return with_file_fields(_labelled(snapshot, stored), *snapshot.file(stored.file))


def _labelled(snapshot: Snapshot, stored: StoredDocument) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(stored.metadata)
    labels = snapshot.labels.of(stored.number)
    if not labels:
        return fields
    filled = [key for key, value in fields.items() if value is not None]
    return fields | {
        find_field(fields, [field]) or field: label
        for field, label in labels.items()
        if not find_field(filled, [field])
    }
