"""TREC's SGML: documents in <DOC>, and topics in <top>, whose fields are not always closed."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from searchlab.errors import InputError
from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError, Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.smart import unpadded

_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*+)[^<>]*+>|<!--[^<>]*+>")
_ROLES = {
    "docno": "docno",
    **dict.fromkeys(("title", "headline", "head", "hl", "ti", "ttl"), "title"),
    **dict.fromkeys(("text", "lp", "leadpara", "body", "html"), "text"),
}
_LABEL = re.compile(r"^(number|topic|description|narrative)\s*:\s*", re.IGNORECASE)
_NUMBER = re.compile(r"""\b(?:number|id)\s*=\s*["']?([^\s"'>]+)""", re.IGNORECASE)
_TOPIC_FIELDS = {"num": "id", "description": "desc", "narrative": "narr"}


def read_trec(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    return _records(file, "doc", _document)


def read_topics(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    return _records(file, "top|topic", _topic)


def _records(file: InputFile, names: str, parse: Callable[[str], Any]) -> Iterator[Record]:
    """`parse` is given each element of these names, from its opening tag on."""
    boundary = re.compile(rf"(</?(?:{names})(?:\s[^<>]*+)?>)", re.IGNORECASE)
    unclosed = BadRecordError("the record that starts here is never closed")
    start, size = 0, 0
    parts: list[str] = []
    for number, line in file.lines():
        for place, part in enumerate(boundary.split(line)):
            is_boundary = place % 2
            if is_boundary and not part.startswith("</"):
                if parts:
                    yield start, unclosed
                start, size, parts = number, 0, [part]
            elif is_boundary and parts:
                yield start, file.check(text := "".join(parts)) or parse(text)
                parts = []
            elif parts:
                parts.append(part)
                if (size := size + len(part)) > MAX_DOCUMENT_CHARACTERS:
                    cause = f"it exceeds {MAX_DOCUMENT_CHARACTERS:,} characters"
                    raise InputError(file.name, start, cause)
    if parts:
        yield start, unclosed


def _pieces(element: str) -> Iterator[tuple[bool, str, str]]:
    """Each tag after the first: whether it closes, its name, and the text that follows it."""
    parts = _TAG.split(element)
    yield True, "", parts[3]
    for closes, name, text in zip(parts[4::3], parts[5::3], parts[6::3], strict=True):
        yield closes != "", (name or "").lower(), text


def _document(element: str) -> dict[str, str] | BadRecordError:
    fields = defaultdict(list)
    inside = ""
    for closes, name, text in _pieces(element):
        if not closes and (not inside or (inside not in _ROLES and name in _ROLES)):
            inside = name
        elif closes and name == inside:
            inside = ""
        if text.strip():
            fields[_ROLES.get(inside or "text", inside)].append(html.unescape(text).strip())
    record = {name: " ".join(" ".join(parts).split()) for name, parts in fields.items()}
    record["text"] = "\n".join(fields["text"])
    return record if "docno" in record else BadRecordError("the document has no <DOCNO>")


def _topic(element: str) -> dict[str, str]:
    number = _NUMBER.search(element, 0, element.index(">"))
    record = {"id": number[1]} if number else {}
    for closes, name, text in _pieces(element):
        if not closes:
            value = _LABEL.sub("", " ".join(html.unescape(text).split()))
            record.setdefault(_TOPIC_FIELDS.get(name, name), value)
    if "id" in record:
        record["id"] = unpadded(record["id"])
    return record
