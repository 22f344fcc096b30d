"""What openpyxl does not tell of a sheet that it streams: merges, formulas and hidden rows."""

import re
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple
from xml.parsers import expat

_MAX_COLUMNS = 16_384
_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?([0-9]+)")


class Merge(NamedTuple):
    """Rows count from 1, as they are shown, and columns from 0. Both ends are inside."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class SheetStructure:
    columns: set[int] = field(default_factory=set)  # that have a value
    merges: list[Merge] = field(default_factory=list)
    hidden_rows: int = 0
    hidden_columns: list[range] = field(default_factory=list)
    formulas: int = 0
    unsaved: list[str] = field(default_factory=list)  # the formulas with no value
    zeros: list[str] = field(default_factory=list)  # the formulas whose value is 0

    @property
    def width(self) -> int:
        return max(self.columns, default=-1) + 1


def read_structure(xml: BinaryIO) -> SheetStructure:
    """Raises expat.ExpatError and ValueError."""
    reader = _SheetScanner()
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.text
    parser.ParseFile(xml)
    reader.structure.merges.sort()
    return reader.structure


def _position(reference: str) -> tuple[int, int]:
    match = _REFERENCE.fullmatch(reference.upper())
    if match is None:
        raise ValueError(f"{reference!r:.20} is no cell")
    column = 0
    for letter in match[1]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(match[2]), column - 1


class _SheetScanner:
    """Handlers for expat, which reads a sheet about a quarter faster than iterparse does."""

    def __init__(self) -> None:
        self.structure = SheetStructure()
        self._row, self._column = 0, -1
        self._cell: dict[str, str] = {}
        self._has_formula = self._is_in_value = False
        self._value: str | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        is_hidden = attributes.get("hidden") in ("1", "true")
        if tag == "c":
            reference = attributes.get("r")
            self._column = _position(reference)[1] if reference else self._column + 1
            self._cell, self._has_formula, self._value = attributes, False, None
        elif tag in ("v", "t"):
            self._is_in_value, self._value = True, self._value or ""
        elif tag == "f":
            self._has_formula = True
        elif tag == "row":
            self._row, self._column = int(float(attributes.get("r", self._row + 1))), -1
            self.structure.hidden_rows += is_hidden
        elif tag == "col" and is_hidden:
            columns = range(int(attributes["min"]) - 1, min(int(attributes["max"]), _MAX_COLUMNS))
            self.structure.hidden_columns.append(columns)
        elif tag == "mergeCell":
            first, _, last = attributes["ref"].partition(":")
            self.structure.merges.append(Merge(*_position(first), *_position(last or first)))

    def text(self, text: str) -> None:
        if self._is_in_value:
            self._value = self._value or text

    def end(self, tag: str) -> None:
        self._is_in_value = False
        if tag.rpartition(":")[2] != "c":
            return
        structure = self.structure
        if self._value:
            structure.columns.add(self._column)
        if self._has_formula:
            structure.formulas += 1
            name = self._cell.get("r", f"row {self._row}")
            is_empty_text = self._value == "" and self._cell.get("t") in ("str", "inlineStr")
            if not self._value and not is_empty_text:
                structure.unsaved.append(name)
            elif self._value == "0":
                structure.zeros.append(name)
