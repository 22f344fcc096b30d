"""What openpyxl does not tell of a sheet that it streams: merges, formulas and hidden rows."""

from dataclasses import dataclass, field
from functools import cache
from string import digits
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, iterparse

_MAX_COLUMNS = 16_384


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
    """Raises SyntaxError, LookupError and ValueError."""
    structure, row = SheetStructure(), 0
    for _, element in iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        is_hidden = element.get("hidden") in ("1", "true")
        if tag == "row":
            row = int(float(element.get("r", row + 1)))
            structure.hidden_rows += is_hidden
            _note_cells(structure, element, row)
            element.clear()
        elif tag == "col" and is_hidden:
            first, last = int(element.attrib["min"]), int(element.attrib["max"])
            structure.hidden_columns.append(range(first - 1, min(last, _MAX_COLUMNS)))
        elif tag == "mergeCell":
            start, _, end = element.attrib["ref"].partition(":")
            structure.merges.append(Merge(*_position(start), *_position(end or start)))
    structure.merges.sort()
    return structure


def _note_cells(structure: SheetStructure, cells: Element, row: int) -> None:
    namespace, column = cells.tag.removesuffix("row"), -1
    for cell in cells.findall(namespace + "c"):
        reference = cell.get("r")
        column = _column(reference.rstrip(digits)) if reference else column + 1
        texts = [*cell.iter(namespace + "v"), *cell.iter(namespace + "t")]
        value = "".join([text.text or "" for text in texts])
        if value:
            structure.columns.add(column)
        if cell.find(namespace + "f") is not None:
            structure.formulas += 1
            if not value and not (texts and cell.get("t") in ("str", "inlineStr")):
                structure.unsaved.append(reference or f"row {row}")
            elif value == "0":
                structure.zeros.append(reference or f"row {row}")


def _position(reference: str) -> tuple[int, int]:
    letters = reference.rstrip(digits)
    return int(reference.removeprefix(letters)), _column(letters)


@cache
def _column(letters: str) -> int:
    from openpyxl.utils import column_index_from_string  # It is an optional dependency.

    return int(column_index_from_string(letters.strip("$"))) - 1
