"""Records to documents: which field is the id, the title and the text; the rest is metadata."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain
from operator import iadd, itemgetter
from typing import Any, NamedTuple, cast
from uuid import UUID

from searchlab.errors import InputError, Place, UnreadableError
from searchlab.ingest.fields import (
    MAX_DOCUMENT_CHARACTERS,
    BadRecordError,
    Record,
    RecordRun,
    TypedRecord,
    Wanted,
    as_id,
    as_ids,
    as_text,
    as_texts,
    find_field,
    is_missing,
    iso_text,
    missing_field,
    no_field,
    plain_name,
)
from searchlab.ingest.reader_options import ReaderOptions

log = logging.getLogger(__name__)

_ID_FIELDS = (
    *("_id", "id", "doc_id", "docid", "docno"),
    *("document_id", "documentid", "pid", "uid", "uuid"),
)
_TITLE_FIELDS = ("title", "headline", "subject", "name")
TEXT_FIELDS = (
    *("text", "contents", "content", "body", "abstract", "passage", "description"),
    *("document", "summary", "message", "comment", "review"),
)
_MAX_NOTES = 8
_MAX_LAYOUTS = 1024
BATCH_DOCUMENTS = 2048
BATCH_CHARACTERS = 2_000_000


class SourceDocument(NamedTuple):
    id: str
    title: str
    text: str
    metadata: str  # a JSON object
    file: str  # with `place`, where it was read
    place: Place
    outline: str | None = None  # of its sections, if it is a whole file


class DocumentBatch(NamedTuple):
    """Documents of one file, field by field, so that no later step needs a loop in Python."""

    ids: Sequence[str]
    titles: Sequence[str]
    texts: Sequence[str]
    metadata: Sequence[str]
    files: Sequence[str]
    places: Sequence[Place]
    outlines: Sequence[str | None]

    @classmethod
    def of(cls, documents: Sequence[SourceDocument]) -> "DocumentBatch":
        """Of at least one."""
        return cls(*zip(*documents, strict=True))

    @classmethod
    def joined(cls, parts: Sequence["DocumentBatch"]) -> "DocumentBatch":
        """Of at least one."""
        return cls._make(reduce(iadd, columns, list[Any]()) for columns in zip(*parts, strict=True))

    def documents(self) -> Iterator[SourceDocument]:
        return map(SourceDocument, *self)


class Skipped(NamedTuple):
    """A bad record under `skip_bad`."""

    error: InputError
    id: str | None  # if that much could be read


@dataclass(frozen=True, slots=True)
class _FieldLayout:
    id: str | None
    title: str | None
    texts: tuple[str, ...]
    others: tuple[str, ...]


class DocumentMaker:
    """Makes the documents of one source, and logs each choice of fields only once."""

    def __init__(self, options: ReaderOptions) -> None:
        self._options = options
        self._ids = (options.id_field,) if options.id_field else _ID_FIELDS
        self._titles = (options.title_field,) if options.title_field else _TITLE_FIELDS
        self._texts: Wanted = [(name,) for name in options.text_fields] or [TEXT_FIELDS]
        self.wanted = [self._ids, self._titles, *self._texts]
        self._named = [*filter(None, (options.id_field, options.title_field)), *options.text_fields]
        self._nested = [name for name in self._named if "." in name]
        self._layouts: dict[tuple[str, ...], _FieldLayout] = {}
        self._found: set[str] = set()
        self._said: set[str] = set()
        self._metadata_hashes: dict[str, int] = {}  # of the rows that are named by their content

    def batches(self, records: Iterable[Record], file: str) -> Iterator[DocumentBatch | Skipped]:
        prefix, characters = self._options.id_prefix, 0
        fields: list[Any] = []  # five for each document
        for place, record in records:
            key = None
            try:
                if type(record) is not dict or self._nested:
                    record = self._flat_mapping(record)
                layout = self._layouts.get(tuple(record)) or self._find_layout(record, file, place)
                if layout.id:
                    key = as_id(record[layout.id])
                    key = as_id(prefix + key) if prefix else key
                title = as_text(record[layout.title], layout.title) if layout.title else ""
                if len(layout.texts) == 1:
                    text = as_text(record[layout.texts[0]], layout.texts[0])
                else:
                    text = _joined_texts(record, layout.texts)
                metadata = _metadata(record, layout.others) if layout.others else "{}"
                if (size := len(title) + len(text) + len(metadata)) > MAX_DOCUMENT_CHARACTERS:
                    raise BadRecordError(f"it exceeds {MAX_DOCUMENT_CHARACTERS:,} characters")
                if key is None:
                    key = as_id(prefix + self._content_id(record, layout, title, text, metadata))
            except BadRecordError as error:
                if not self._options.skip_bad:
                    raise InputError(file, place, error) from None
                yield Skipped(InputError(file, place, error), key)
                continue
            fields += key, title, text, metadata, place
            characters += size
            if characters >= BATCH_CHARACTERS or len(fields) == 5 * BATCH_DOCUMENTS:
                yield _batch(fields, file)
                fields, characters = [], 0
        if fields:
            yield _batch(fields, file)

    def batches_of_runs(
        self, runs: Iterable[RecordRun], file: str
    ) -> Iterator[DocumentBatch | Skipped]:
        """The same documents as from `batches`, which gets each run that is not uniform."""
        parts: list[DocumentBatch] = []
        count = characters = 0
        for run in runs:
            uniform = self._uniform_batch(run, file)
            for part in [uniform] if uniform else self.batches(run.each(), file):
                if isinstance(part, Skipped):
                    yield part
                else:
                    parts.append(part)
            count, characters = count + len(run.records), characters + run.characters
            if parts and (count >= BATCH_DOCUMENTS or characters >= BATCH_CHARACTERS):
                yield DocumentBatch.joined(parts)
                parts, count, characters = [], 0, 0
        if parts:
            yield DocumentBatch.joined(parts)

    def _uniform_batch(self, run: RecordRun, file: str) -> DocumentBatch | None:
        """Good records with the fields of one known layout are taken a column at a time."""
        if self._nested or set(map(type, run.records)) != {dict}:
            return None
        records = cast(Sequence[dict[str, Any]], run.records)
        names = tuple(records[0])
        # Another name raises KeyError below. Their order matters only if two are alike.
        if set(map(len, records)) != {len(set(map(plain_name, names)))}:
            return None
        layout = self._layouts.get(names)
        if not (layout and layout.id and len(layout.texts) == 1):
            return None

        def column(name: str) -> list[Any]:
            return list(map(itemgetter(name), records))

        count, title, [text] = len(records), layout.title, layout.texts
        try:
            ids = as_ids(column(layout.id))
            if prefix := self._options.id_prefix:
                ids = as_ids([prefix + key for key in ids])
            titles = as_texts(column(title), title) if title else [""] * count
            texts = as_texts(column(text), text)
            others = layout.others
            metadata = [_metadata(each, others) for each in records] if others else ["{}"] * count
        except (BadRecordError, KeyError):
            return None
        if sum(map(len, chain(titles, texts, metadata))) > MAX_DOCUMENT_CHARACTERS:
            return None
        files, outlines = [file] * count, [None] * count
        return DocumentBatch(ids, titles, texts, metadata, files, run.places, outlines)

    def check_named_fields(self, source: str) -> None:
        """Some records may lack a field that the user named. If all do, it is misspelt."""
        for name in self._named:
            if self._layouts and name not in self._found:
                cause = no_field("such", next(iter(self._layouts)), [name])
                raise UnreadableError(source, cause)

    def _flat_mapping(self, record: object) -> Mapping[str, Any]:
        if not isinstance(record, Mapping):
            wrong_type = BadRecordError(f"a document must be a mapping, not {record!r:.40}")
            raise record if isinstance(record, BadRecordError) else wrong_type
        return reduce(lift, self._nested, record)

    def _content_id(
        self, record: Mapping[str, Any], layout: _FieldLayout, title: str, text: str, metadata: str
    ) -> str:
        if isinstance(record, TypedRecord):
            names = tuple(name for name in layout.others if name in record.written)
            key = content_id(title, text, _metadata(record.written, names))
            # Two rows may differ only in a number's format, or in their labels from pandas.
            if self._metadata_hashes.setdefault(key, hash(metadata)) == hash(metadata):
                return key
        return content_id(title, text, metadata)

    def _find_layout(self, record: Mapping[str, Any], file: str, place: Place) -> _FieldLayout:
        names = tuple(record)
        named = {given: name for given in self._named if (name := find_field(names, [given]))}
        free = [name for name in names if name not in named.values()]
        key, title, *texts = (
            find_field(names if usual[0] in self._named and len(usual) == 1 else free, usual)
            for usual in self.wanted
        )
        others = tuple(name for name in names if name not in (key, title, *texts))
        layout = _FieldLayout(key, title, tuple(filter(None, texts)), others)
        if key is None and self._options.id_field:
            raise BadRecordError(no_field("id", names, self._ids))
        if title is None and not layout.texts:
            raise missing_field("text", record, self._texts[0], "text_fields")
        self._found.update(named)
        self._announce(layout, names, file, place)
        if len(self._layouts) < _MAX_LAYOUTS:
            self._layouts[names] = layout
        return layout

    def _announce(
        self, layout: _FieldLayout, names: tuple[str, ...], file: str, place: Place
    ) -> None:
        roles = {
            "id": repr(layout.id) if layout.id else "the content",
            "title": layout.title and repr(layout.title),
            "text": " and ".join(map(repr, layout.texts)),
        }
        choice = ", ".join(f"{role} from {field}" for role, field in roles.items() if field)
        if self._is_news(choice):
            kept = ", ".join(map(str, layout.others[:12])) + ", ..." * (len(layout.others) > 12)
            log.info("%s: %s%s.", file, choice, f"; metadata: {kept}" * bool(kept))
        surprises = []
        if layout.id is None and layout.others:
            missing = no_field("id", names, _ID_FIELDS)
            surprises.append(f"{missing}, so the id comes from the content, or from `id_field=...`")
        if not layout.texts and layout.others:
            missing = no_field("text", names, self._texts[0])
            surprises.append(f"{missing}, so only the title is searched; see `text_fields=...`")
        second = find_field(layout.others, TEXT_FIELDS)
        if second and not self._options.text_fields:
            surprises.append(f"{second!r} is only kept as metadata; see `text_fields=...`")
        for surprise in filter(self._is_news, surprises):
            log.warning("%s", InputError(file, place, surprise))

    def _is_news(self, note: str) -> bool:
        if note in self._said or len(self._said) == _MAX_NOTES:
            return False
        self._said.add(note)
        return True


def content_id(*parts: str) -> str:
    """Unlike a row number, this stays the same when other records come and go."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def lift(record: Mapping[str, Any], path: str) -> Mapping[str, Any]:
    """Move the value at `a.b` out of the nested object and into a field of that name."""
    outer, _, inner = path.partition(".")
    if path in record or not isinstance(record.get(outer), Mapping):
        return record
    nested = dict(lift(record[outer], inner))
    return {**record, outer: nested, path: nested.pop(inner)} if inner in nested else record


def _batch(fields: list[Any], file: str) -> DocumentBatch:
    ids, titles, texts, metadata, places = (fields[first::5] for first in range(5))
    return DocumentBatch(ids, titles, texts, metadata, [file] * len(ids), places, [None] * len(ids))


def _joined_texts(record: Mapping[str, Any], names: tuple[str, ...]) -> str:
    return "\n\n".join(filter(None, (as_text(record[name], name) for name in names)))


def _metadata(record: Mapping[str, Any], names: tuple[str, ...]) -> str:
    values = {name: None if is_missing(record[name]) else record[name] for name in names}
    nested = values.get("metadata")
    # BEIR nests its metadata. Lift it, unless that would overwrite a field.
    if isinstance(nested, dict) and not nested.keys() & values.keys():
        values = {name: value for name, value in values.items() if name != "metadata"} | nested
    try:
        return _ENCODER.encode(values)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRecordError(f"its metadata cannot be stored as JSON ({error})") from None


def _plain(value: Any) -> Any:
    """What JSON lacks but a table's row is likely to hold."""
    if isinstance(value, date | time):
        return iso_text(value)
    if isinstance(value, Decimal):
        is_held = not value.is_finite() or Decimal(repr(float(value))) == value
        return float(value) if is_held and abs(float(value)) < 2**53 else f"{value:f}"
    if isinstance(value, UUID | timedelta):
        return str(value)
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    import numpy as np  # The workers that read a folder's files are spared this.

    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it has a {type(value).__name__}")


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, default=_plain)
