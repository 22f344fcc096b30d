"""The text that a word processor shows of an RTF file, each paragraph on a line."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.input_file import InputFile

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
    return Extracted(reader.text(_TITLE), text.strip())


class _RtfParser:
    def __init__(self) -> None:
        self.groups: list[_RtfGroup] = []
        self._group = _RtfGroup()
        self._pieces: list[list[tuple[str, bytes]]] = [[], [], []]  # encodings and their bytes
        self._encoding = "cp1252"
        self._font_encodings: dict[int, str] = {}
        self._default_font = 0
        self._to_skip = 0

    def text(self, destination: int) -> str:
        """The two bytes of a character may come as two tokens, so they are decoded together."""
        runs = groupby(self._pieces[destination], lambda piece: piece[0])
        texts = (b"".join(data for _, data in run).decode(name, "replace") for name, run in runs)
        return whole_characters("".join(texts)).strip()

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
                self._group, self._to_skip = self.groups.pop(), 0
                if not self.groups:
                    return
            elif word == "bin":
                place += max(number, 0)
            elif is_starred and word not in _SHOWN_THOUGH_STARRED:
                self._group.destination = _NOWHERE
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
        elif word == "u":
            self._add("utf-16-le", (number & 0xFFFF).to_bytes(2, "little"))
            self._to_skip = group.stand_ins
        elif word in _DESTINATIONS and (group.destination != _NOWHERE or word == "title"):
            group.destination = _DESTINATIONS[word]
            self._add("utf-8", b"\n")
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
