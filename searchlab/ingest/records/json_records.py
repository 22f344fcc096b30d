"""JSON Lines; and JSON that is an array of objects, objects in a row, or a wrapper of them."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NoReturn, TextIO

import msgspec

from searchlab.errors import InputError, UnreadableError
from searchlab.ingest.fields import (
    MAX_DOCUMENT_CHARACTERS,
    BadRecordError,
    NotAnObjectError,
    Record,
    RecordRun,
    Wanted,
    find_field,
)
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions

log = logging.getLogger(__name__)

_BLANK = re.compile(r"[\s\ufeff]*")
_BLOCK = 1 << 20
# Python writes a missing number as NaN, which is not JSON and means null. A raw tab in a string
# is not JSON either, and can mean only itself.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_strict_object: Callable[[str | bytes], dict[str, Any]] = msgspec.json.Decoder(dict).decode
_NOT_STRICT = msgspec.DecodeError, UnicodeError, RecursionError
_TOO_DEEP = "it nests too deeply or has a huge number"


def read_jsonl(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    for run in read_jsonl_runs(file):
        yield from run.each()


def read_jsonl_runs(file: InputFile) -> Iterator[RecordRun]:
    for first, lines in file.line_runs():
        numbers: Sequence[int] = range(first, first + len(lines))
        try:
            records: Sequence[dict[str, Any] | BadRecordError] = list(map(_strict_object, lines))
        except _NOT_STRICT:
            texts = [line.decode(errors="surrogatepass").removesuffix("\n") for line in lines]
            numbers = [number for number, text in enumerate(texts, first) if text.strip()]
            records = [_record(file, texts[number - first]) for number in numbers]
        yield RecordRun(numbers, records, sum(map(len, lines)))


def _record(file: InputFile, line: str) -> dict[str, Any] | BadRecordError:
    try:
        return _strict_object(line)
    except _NOT_STRICT:  # The standard decoder is slower, but forgives more and names the column.
        return file.check(line) or _parse_line(line)


def _syntax_fault(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at")


def _parse_line(line: str) -> dict[str, Any] | BadRecordError:
    if line[0] == "[":
        return BadRecordError("this starts an array, and JSON Lines has no brackets")
    try:
        value = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        cause = f"{_syntax_fault(error)} at column {error.colno}"
        return BadRecordError(f"JSON Lines needs one {{object}} on each line ({cause})")
    except (RecursionError, ValueError):
        return BadRecordError(_TOO_DEEP)
    if not isinstance(value, dict):
        return NotAnObjectError("JSON Lines needs one {object} on each line", value)
    return value


def read_json(file: InputFile, wanted: Wanted, options: ReaderOptions) -> Iterator[Record]:
    with file.text() as text:
        stream = _JsonStream(file, text)
        while opening := stream.peek():
            if opening == "[":
                yield from _array(stream)
            else:
                line, value = stream.line, stream.value()
                yield from _unwrap(file, line, value, wanted, options.table)


def _array(stream: "_JsonStream") -> Iterator[Record]:
    stream.skip(1)
    for number in count(1):
        if stream.peek() == "]":
            break
        yield f"line {stream.line}, record {number}", _as_record(stream.value())
        if stream.peek() not in (",", "]"):
            stream.fail(stream.line, "the array needs a comma or its closing bracket")
        stream.skip(stream.peek() == ",")
    stream.skip(1)


def _unwrap(file: InputFile, line: int, value: Any, wanted: Wanted, key: str) -> Iterator[Record]:
    """`{"results": [...]}` and `{id: {...}}` are read for the records inside them."""
    # An API's wrapper may have a "message" or a "description", but it has no id.
    is_wrapper = isinstance(value, dict) and not find_field(value, wanted[0])
    is_wrapper = is_wrapper and bool(_record_lists(value, wanted, key))
    if not isinstance(value, dict) or (not key and _is_record(value, wanted) and not is_wrapper):
        yield line, _as_record(value)
    elif lists := _record_lists(value, wanted, key):
        if len(lists) > 1:
            names = ", ".join(map(repr, lists))
            error = UnreadableError(file.name, f"it has several lists of records: {names}")
            raise error.with_hint("Choose one with `table=...`, or save it on its own.")
        if not key and any(find_field(value, usual) for usual in wanted):
            doubt = "if the object around them is the record, name its `text_fields=...`"
            log.warning("%s: the records in %r are read; %s.", file.name, lists[0], doubt)
        for number, item in enumerate(value[lists[0]], 1):
            yield f"record {number} of {lists[0]!r}", _as_record(item)
    elif value and all(_is_record(item, wanted) for item in value.values()):
        for name, item in value.items():
            yield f"record {name!r}", {"id": name} | item
    else:
        yield line, value


def _record_lists(value: dict[str, Any], wanted: Wanted, key: str) -> list[str]:
    lists = [name for name, item in value.items() if isinstance(item, list) and item]
    if key:
        return [key] if key in lists else []
    return [name for name in lists if _is_record(value[name][0], wanted)]


def _is_record(value: Any, wanted: Wanted) -> bool:
    """By the last wanted field, which is the text: wrappers have ids and titles too."""
    return isinstance(value, dict) and find_field(value, wanted[-1]) is not None


def _as_record(value: Any) -> dict[str, Any] | BadRecordError:
    if isinstance(value, dict):
        return value
    return NotAnObjectError(f"a record is an {{object}}, not {value!r:.40}", value)


class _JsonStream:
    """A window on the text, which grows until it holds the next value.

    ijson would stream too, but its errors name no line, and it refuses NaN and raw tabs.
    """

    def __init__(self, file: InputFile, text: TextIO) -> None:
        self.line = 1
        self._file = file
        self._text = text
        self._window = ""
        self._place = 0

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blank = _BLANK.match(self._window, self._place)
            self.skip(len(blank[0]) if blank else 0)
            if self._place < len(self._window) or not self._grow():
                return self._window[self._place : self._place + 1]

    def skip(self, size: int) -> None:
        self.line += self._window.count("\n", self._place, self._place + size)
        self._place += size

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._place)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._window) - 16 or "Unterminated" in error.msg
                line = self.line + self._window.count("\n", self._place, error.pos)
                if not (is_cut and self._grow()):
                    self.fail(line, f"this is not JSON ({_syntax_fault(error)})")
            except (RecursionError, ValueError):
                self.fail(self.line, _TOO_DEEP)
            else:
                if fault := self._file.check(self._window[self._place : end]):
                    self.fail(self.line, fault)
                self.skip(end - self._place)
                return value

    def fail(self, line: int, cause: object) -> NoReturn:
        raise InputError(self._file.name, line, cause) from None

    def _grow(self) -> bool:
        rest = self._window[self._place :]
        if len(rest) > MAX_DOCUMENT_CHARACTERS:
            cause = f"an object cannot exceed {MAX_DOCUMENT_CHARACTERS:,} characters"
            self.fail(self.line, f"{cause}; a bare array of them has no limit")
        more = self._text.read(max(_BLOCK, len(rest)))
        self._window, self._place = rest + more, 0
        return bool(more)
