"""Ranked documents as a reader sees them: with a snippet or a passage, and its place in a file."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from searchlab.analysis.marks import Highlights, Span
from searchlab.analysis.snippets import Snippet
from searchlab.analysis.terminal_codes import strip_terminal_codes, without_terminal_codes
from searchlab.errors import UnreadableError
from searchlab.ingest.fields import find_field
from searchlab.ingest.file_state import inspect, is_touched
from searchlab.ingest.formats import TEXTLESS_FORMATS
from searchlab.ingest.sections import Section
from searchlab.messages import printable, printable_lines, shortened
from searchlab.ranking.contract import Explanation
from searchlab.search.moments import moment_fields
from searchlab.store.file_fields import with_file_fields
from searchlab.store.snapshot import Snapshot
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.stored_documents import StoredDocument

_MAX_HASHED = 200_000_000  # bytes; only its size and its time say whether a larger file has changed
_HEADING_CHARACTERS = 80
_IN_FRAGMENTS = "!$&'()*+,;=:@/?"  # what a URL's fragment may hold unencoded
_parse = json.JSONDecoder().raw_decode  # `json.loads` spends longer on checks than on parsing.
_new, _set = object.__new__, object.__setattr__
_WHOLE = Section(0, 0)  # It has no heading and no anchor.
# The server's OpenAPI description then has each field's docstring.
DESCRIBED_FIELDS = {"use_attribute_docstrings": True}


@dataclass(frozen=True)
class NearCopy:
    """Another file with a hit's content."""

    id: str
    path: str | None
    url: str | None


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
    """For a document that is a file on the disk, as are `line` and `changed`."""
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
    """A crawled page's URL or a file's `file:` URL, with the section's anchor if it has one."""
    copies: list[NearCopy] = field(default_factory=list)
    """The files that were folded into this hit, which has the best of their scores."""
    seconds: float | None = None
    """In a video: when the frame or the subtitle that matches is shown."""

    __pydantic_config__: ClassVar = DESCRIBED_FIELDS

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        fields = vars(self) | {"explanation": self.explanation and asdict(self.explanation)}
        fields["is_picture"] = self.is_picture or None
        fields["copies"] = list(map(asdict, self.copies)) or None
        if self.url is None and not self.section:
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
        headings = self.section[_repeats_title(self.section, self.title) :]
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


_BLANK = vars(Hit(0, "", 0, "", "", {}))


@dataclass(frozen=True)
class HitList:
    ranker: str
    hits: list[Hit]

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        hits = [
            hit.as_json(with_highlights=with_highlights) | {"moved": hit.moved} for hit in self.hits
        ]
        return {"ranker": self.ranker, "hits": hits}


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    source: str  # the file or the URL that it was read from, or "-"
    is_picture: bool = False
    is_video: bool = False

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not False}

    def as_record(self) -> dict[str, Any]:
        """As `Index.update` takes it."""
        # Nested, no field is mistaken for the id or the text. Only this one would stay nested.
        fields = self.metadata if "metadata" in self.metadata else {"metadata": self.metadata}
        return fields | {"id": self.id, "title": self.title, "text": self.text}


def _repeats_title(headings: list[str], title: str) -> bool:
    """Whether the first is a part of it, as in "Owls | Birds", or starts with all of it."""
    first, title = "".join(headings[:1]).casefold(), title.casefold()
    before, found, after = title.partition(first or "\n")
    is_part = (
        bool(found) and not before.rstrip()[-1:].isalnum() and not after.lstrip()[:1].isalnum()
    )
    return is_part or (len(headings) > 1 and first.startswith(f"{title} "))


def whole_document(snapshot: Snapshot, key: str) -> Document:
    [stored] = snapshot.documents_at([snapshot.ordinal_of(str(key))])
    return public_document(snapshot, stored)


def public_document(snapshot: Snapshot, stored: StoredDocument) -> Document:
    source, file = snapshot.file(stored.file)
    path = source.place_of(file)
    metadata = _metadata(snapshot, stored, source, file)
    kinds = file.format == "picture", file.format == "video"
    return Document(stored.id, stored.title, stored.text, metadata, path, *kinds)


def make_hit(
    snapshot: Snapshot,
    rank: int,
    stored: StoredDocument,
    score: float,
    shown: Snippet,
    section: Section = _WHOLE,
    frame: float | None = None,
) -> Hit:
    source, file = snapshot.file(stored.file)
    fields = _BLANK.copy()
    fields["rank"], fields["id"], fields["score"] = rank, stored.id, score
    fields["title"], fields["metadata"] = stored.title, _metadata(snapshot, stored, source, file)
    fields["snippet"], fields["highlights"], place, span = shown
    fields["span"] = span if stored.text else None
    fields["section"], fields["copies"] = section.names, []
    if file.layout or file.format in TEXTLESS_FORMATS:
        fields |= locate(source, file, stored.text, place, section)
        if fields["path"]:  # A search asks no site.
            fields["changed"] = _has_changed(Path(fields["path"]), file)
        if not file.layout:
            width, height = map(fields["metadata"].get, ("width", "height"))
            fields.update(is_picture=True, snippet=f"A picture, {width} × {height}", highlights=())
        elif file.layout.frames:
            fields |= moment_fields(fields, file.layout, place, frame)
    # The constructor of a frozen class would take longer than all the rest.
    hit = _new(Hit)
    _set(hit, "__dict__", fields)
    return hit


def locate(
    source: StoredSource, file: SourceFile, text: str, place: int, section: Section
) -> dict[str, Any]:
    """A hit's `path`, `url`, and `line` or `page`, for a character of a file's text."""
    path = Path(source.path, file.name)
    found = {file.layout.unit: file.layout.locate(text, place)} if file.layout else {}
    found.pop("", None)  # A book or a notebook has no lines to count.
    anchor = f"page={found['page']}" if "page" in found else section.anchor
    fragment = quote(anchor, _IN_FRAGMENTS, errors="replace")
    fragment = "#" * bool(fragment) + fragment
    if file.is_page:
        return {"path": None, "url": file.name + fragment, **found, "line": None}
    return {"path": str(path), "url": path.absolute().as_uri() + fragment, **found}


def _has_changed(path: Path, file: SourceFile) -> bool:
    try:
        if file.state.size > _MAX_HASHED:
            return is_touched(path, file.state)
        return not inspect(path, file.state).is_same
    except (UnreadableError, OSError):
        return True


def _metadata(
    snapshot: Snapshot, stored: StoredDocument, source: StoredSource, file: SourceFile
) -> dict[str, Any]:
    fields: dict[str, Any] = {} if stored.metadata == "{}" else _parse(stored.metadata)[0]
    if labels := snapshot.labels_of(stored):
        fields = _labelled(fields, labels)
    return with_file_fields(fields, source, file) if file.is_whole else fields


def _labelled(fields: dict[str, Any], labels: dict[str, str]) -> dict[str, Any]:
    filled = [key for key, value in fields.items() if value is not None]
    return fields | {
        find_field(fields, [name]) or name: label
        for name, label in labels.items()
        if not find_field(filled, [name])
    }
