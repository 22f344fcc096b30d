"""The text that a word processor shows of an RTF file, each paragraph on a line."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, pairwise

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.headings.styles import ParagraphStyle, heading_level
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.sections import Heading

MAX_BYTES = 200_000_000

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|\\'(?P<hex>[0-9a-fA-F]{2})"
    rb"|\\(?P<symbol>.)|(?P<brace>[{}])|(?P<text>[^\\{}\r\n]+)",
    re.DOTALL,
)
_SIGNS = {
    **dict.fromkeys(("par", "row", "cell", "nestcell", "sect", "page", "\n", "\r"), "\n"),
    **dict.fromkeys(("line", "column", "emspace", "enspace", "chftn", "~"), " "),
    "tab": "\t",
    "_": "-",
    "emdash": "—",
    "endash": "–",
    "bullet": "•",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
}
_BODY, _NOTES, _TITLE, _NOWHERE = range(4)
# Where the text of a group goes. That of any other group which starts with \* is not shown.
_DESTINATIONS = {
    **dict.fromkeys(("footnote", "annotation", "shptxt"), _NOTES),
    **{part + page: _NOTES for part in ("header", "footer") for page in ("", "l", "r", "f")},
    **dict.fromkeys(("fonttbl", "colortbl", "stylesheet", "info", "pict", "fldinst"), _NOWHERE),
    **dict.fromkeys(("sp", "shprslt", "xe", "tc", "listtext", "pntext"), _NOWHERE),
    "title": _TITLE,
}
_SHOWN_THOUGH_STARRED = ("shpinst", "annotation")
_CODE_PAGES = {
    128: 932,
    129: 949,
    134: 936,
    136: 950,
    161: 1253,
    162: 1254,
    163: 1258,
    177: 1255,
    178: 1256,
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
}  # by a font's \fcharset


@dataclass
class _RtfGroup:
    destination: int = _BODY
    font: int = 0
    is_hidden: bool = False
    is_deleted: bool = False
    stand_ins: int = 1  # the characters that follow a \u, for programs with no Unicode
    style: str = "0"
    outline_level: int | None = None
    based_on: str = ""
    is_style_sheet: bool = False


def read_rtf(file: InputFile) -> Extracted:
    data = file.first_bytes(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UnreadableError(file.name, f"an RTF file cannot exceed {MAX_BYTES:,} bytes")
    if not data.lstrip().startswith(b"{\\rtf"):
        raise UnreadableError(file.name, "it is not RTF")
    reader = _RtfParser()
    reader.read(data)
    if reader.groups:
        raise UnreadableError(file.name, "it is damaged or half written")
    text = f"{reader.text(_BODY)}\n{reader.text(_NOTES)}"
    return Extracted(reader.text(_TITLE), text.strip(), headings=list(reader.headings()))


class _RtfParser:
    def __init__(self) -> None:
        self.groups: list[_RtfGroup] = []
        self._group = _RtfGroup()
        self._pieces: list[list[tuple[str, bytes]]] = [[], [], []]  # encodings and their bytes
        self._encoding = "cp1252"
        self._font_encodings: dict[int, str] = {}
        self._default_font = 0
        self._to_skip = 0
        self._styles: dict[str, ParagraphStyle] = {}
        self._style_name: list[tuple[str, bytes]] = []
        self._paragraph = 0  # the first piece of the one that is being read
        self._paragraph_styles: dict[int, tuple[int | None, str]] = {}  # by their first pieces

    def text(self, destination: int) -> str:
        return _decoded(self._pieces[destination]).strip()

    def headings(self) -> Iterator[Heading]:
        pieces = self._pieces[_BODY]
        level_of = cache(lambda own, key: heading_level(own, key, self._styles))
        start, has_headings = 0, False
        for first, end in pairwise([*self._paragraph_styles, len(pieces)]):
            paragraph = _decoded(pieces[first:end])
            paragraph = paragraph if start else paragraph.lstrip()
            if (level := level_of(*self._paragraph_styles[first])) and paragraph.strip():
                yield Heading(start, level, paragraph)
                has_headings = True
            start += len(paragraph)
        if has_headings:  # The notes and headers do not lie under the last one.
            yield Heading(len(self.text(_BODY)), 1)

    def read(self, data: bytes) -> None:
        place, is_starred = 0, False
        while token := _TOKEN.search(data, place):
            place = token.end()
            word = (token["word"] or token["symbol"] or b"").decode("latin-1")
            number = int(token["number"] or 1)
            if token["brace"] == b"{":
                self.groups.append(self._group)
                self._group = replace(self._group)
            elif token["brace"]:
                self._end_style()
                self._group, self._to_skip = self.groups.pop(), 0
                if not self.groups:
                    return
            elif word == "bin":
                place += max(number, 0)
            elif is_starred and word not in _SHOWN_THOUGH_STARRED:
                self._group.destination, self._group.is_style_sheet = _NOWHERE, False
            elif word and word not in "\\{}":
                self._obey(word, number)
            else:
                text = token["text"] or token["symbol"] or bytes([int(token["hex"], 16)])
                encoding = self._font_encodings.get(self._group.font, self._encoding)
                self._add(encoding, text[self._to_skip :])
                self._to_skip = max(self._to_skip - len(text), 0)
            is_starred = word == "*"

    def _obey(self, word: str, number: int) -> None:
        group = self._group
        if word in _SIGNS:
            self._add("utf-8", _SIGNS[word].encode())
            if _SIGNS[word] == "\n" and group.destination == _BODY:
                self._paragraph = len(self._pieces[_BODY])
        elif word == "u":
            self._add("utf-16-le", (number & 0xFFFF).to_bytes(2, "little"))
            self._to_skip = group.stand_ins
        elif word in _DESTINATIONS and (group.destination != _NOWHERE or word == "title"):
            group.destination, group.is_style_sheet = _DESTINATIONS[word], word == "stylesheet"
            self._add("utf-8", b"\n")
        elif word == "pard":
            group.style, group.outline_level = "0", None
        elif word == "s":
            group.style = str(number)
        elif word == "sbasedon":
            group.based_on = str(number)
        elif word == "outlinelevel":
            group.outline_level = number
        elif word == "uc":
            group.stand_ins = max(number, 0)
        elif word == "v":
            group.is_hidden = number != 0
        elif word == "deleted":
            group.is_deleted = number != 0
        elif word == "plain":
            group.font, group.is_hidden, group.is_deleted = self._default_font, False, False
        elif word == "f":
            group.font = number
        elif word == "deff":
            group.font = self._default_font = number
        elif word == "fcharset" and number in _CODE_PAGES:
            self._font_encodings[group.font] = f"cp{_CODE_PAGES[number]}"
        elif word == "ansicpg":
            with suppress(LookupError):
                self._encoding = codecs.lookup(f"cp{number}").name

    def _add(self, encoding: str, data: bytes) -> None:
        group = self._group
        if data and group.destination != _NOWHERE and not (group.is_hidden or group.is_deleted):
            self._pieces[group.destination].append((encoding, data))
            if group.destination == _BODY and (
                data != b"\n" or self._paragraph not in self._paragraph_styles
            ):
                self._paragraph_styles[self._paragraph] = group.outline_level, group.style
        elif group.is_style_sheet:
            self._style_name.append((encoding, data.rstrip() if b";" in data else data))

    def _end_style(self) -> None:
        """Each style is a group of the style sheet that ends with its name and a semicolon."""
        group = self._group
        if group.is_style_sheet and self._style_name and self._style_name[-1][1].endswith(b";"):
            name = _decoded(self._style_name)
            self._styles[group.style] = ParagraphStyle(name, group.outline_level, group.based_on)
            self._style_name.clear()


def _decoded(pieces: list[tuple[str, bytes]]) -> str:
    """The two bytes of a character may come as two tokens, so they are decoded together."""
    runs = groupby(pieces, lambda piece: piece[0])
    texts = (b"".join(data for _, data in run).decode(name, "replace") for name, run in runs)
    return whole_characters("".join(texts))
