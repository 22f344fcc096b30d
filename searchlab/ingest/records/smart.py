"""The SMART format of the classic collections: `.I 7`, then fields such as `.T` and `.W`."""

import re
from collections.abc import Iterator

from searchlab.ingest.fields import BadRecordError, Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions

_OPENING = re.compile(r"\.I\s+(\S+)\s*")
_MARKER = re.compile(r"\.([A-Z])(?:\s|$)")
_FIELDS = {"T": "title", "W": "text", "A": "author", "B": "source", "K": "keywords", "N": "note"}
_CITATIONS = "X"


def read_smart(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    start, key = 0, ""
    lines: list[str] = []
    for number, line in file.lines():
        if opening := _OPENING.fullmatch(line):
            if key:
                yield start, file.check("".join(lines)) or _record(key, lines)
            start, key, lines = number, opening[1], []
        elif key:
            lines.append(line)
        elif line.strip():
            yield number, BadRecordError("a SMART file starts with .I and an id")
    if key:
        yield start, file.check("".join(lines)) or _record(key, lines)


def unpadded(key: str) -> str:
    """The older collections pad their numbers with zeros in one file and not in the next."""
    return key.lstrip("0") or "0" if key.isdecimal() else key


def _record(key: str, lines: list[str]) -> dict[str, str]:
    fields: dict[str, list[str]] = {}
    inside = "W"
    for line in lines:
        if marker := _MARKER.match(line):
            line = line[2:]
            # Cranfield has stray markers inside abstracts, of fields that came before.
            if not (inside == "W" and marker[1] in fields):
                inside = marker[1]
        if marker or line.strip():
            fields.setdefault(inside, []).append(line)
    fields.pop(_CITATIONS, None)
    texts = {mark: " ".join(" ".join(parts).split()) for mark, parts in fields.items()}
    named = {_FIELDS.get(mark, mark): text for mark, text in texts.items()}
    return {"id": unpadded(key), "text": ""} | named
