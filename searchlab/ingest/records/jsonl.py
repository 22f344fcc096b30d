"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from typing import Any

from searchlab.ingest.fields import BadRecordError, NotAnObjectError, Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions

# Python writes a missing number as NaN, which is not JSON and means null. A raw tab in a string
# is not JSON either, and can mean only itself.
DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
TOO_DEEP = "it nests too deeply or has a huge number"


def read_jsonl(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    scan = DECODER.scan_once  # type: ignore[attr-defined]
    for number, line in file.lines():
        if line.isascii() or not file.check(line):
            try:  # The usual line is spared the decoder's search for blanks around it.
                value, end = scan(line, 0)
            except (RecursionError, StopIteration, ValueError):
                value = None
            if type(value) is dict and line[end:] == "\n":
                yield number, value
                continue
        if line and not line.isspace():
            yield number, file.check(line) or _parse(line)


def syntax_fault(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at")


def _parse(line: str) -> dict[str, Any] | BadRecordError:
    if line[0] == "[":
        return BadRecordError("this starts an array, and JSON Lines has no brackets")
    try:
        value = DECODER.decode(line.rstrip("\n"))
    except json.JSONDecodeError as error:
        cause = f"{syntax_fault(error)} at column {error.colno}"
        return BadRecordError(f"JSON Lines needs one {{object}} on each line ({cause})")
    except (RecursionError, ValueError):
        return BadRecordError(TOO_DEEP)
    if not isinstance(value, dict):
        return NotAnObjectError("JSON Lines needs one {object} on each line", value)
    return value
