"""Give a column its type: the one way of reading that fits all its cells and loses nothing."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Self

from searchlab.ingest.fields import iso_text
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.numerals import is_written_back, plain_number, plain_spelling

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)
}
_ISO_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.,]([0-9]+))?)?"
    r" ?(?:Z|[-+][0-9:]{2,5})?)?"
)
_DATE = re.compile(
    r"(\w{1,9})([-/. ]) ?(\w{1,9})([-/., ]) ?([0-9]{1,4})"
    r"(?:,? ([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?)?"
)
_YEARS = range(1400, 2400)  # Outside these, 4711-1-2 is a part's number. 9999 means "never".
_TWO_READINGS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


class SheetCell(str):
    """What a spreadsheet shows for a cell that is not text."""

    stored: Any  # what the file has
    value: Any  # for metadata; None for a number, whose column decides

    @classmethod
    def of(cls, shown: str, stored: Any, value: Any = None) -> Self:
        cell = cls(shown)
        cell.stored, cell.value = stored, value
        return cell


def _read_truth(cell: str) -> bool:
    return bool(("false", "true").index(cell.lower()))


def _read_date(day_first: bool, cell: str) -> str:
    if iso := _ISO_DATE.fullmatch(cell):
        moment = datetime.fromisoformat(cell)
        if finer := (iso[1] or "")[6:].rstrip("0"):  # than Python's microseconds
            text = moment.isoformat(timespec="microseconds")
            return text[:26] + finer.ljust(3, "0") + text[26:]
        return iso_text(moment)
    match = _DATE.fullmatch(cell.lower())
    if match is None:
        raise ValueError(cell)
    first, mark, second, next_mark, last, hour, minute, seconds, half = match.groups("")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, last
    elif first not in _MONTHS and (second in _MONTHS or mark == "." or day_first):
        day, month, year = first, second, last
    else:
        month, day, year = first, second, last
    # 1.2.10 is a version, 1-2-10 a score, and 1.2-2020 a release.
    if len(year) != 4 and (len(year) != 2 or not (mark == "/" or month in _MONTHS)):
        raise ValueError(cell)
    if month not in _MONTHS and (mark != next_mark or max(len(day), len(month)) > 2):
        raise ValueError(cell)
    full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
    if full_year not in _YEARS and full_year != 9999:
        raise ValueError(cell)
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    clock = hours, int(minute or 0), int(seconds or 0)
    return iso_text(datetime(full_year, _MONTHS.get(month) or int(month), int(day), *clock))


# The options `decimal` and `dates` each rule out one of two rival readings.
_READINGS: dict[str, Callable[[str], Any]] = {
    "point": partial(plain_spelling, "point"),
    "comma": partial(plain_spelling, "comma"),
    "truth": _read_truth,
    "dmy": partial(_read_date, True),
    "mdy": partial(_read_date, False),
}
_RIVALS = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}
_NOTATIONS = ("point", "comma")


class ColumnReader:
    """Call `see` with every cell of a column, then `settle`, and then `read` with each cell.

    Numerals become numbers only if each can be written back the same. Otherwise they stay as they
    are written, and filters read them.
    """

    def __init__(self, likely_decimal: str, options: ReaderOptions) -> None:
        ruled_out = {_RIVALS.get(options.dates), _RIVALS.get(options.decimal)}
        self._readings = [name for name in _READINGS if name not in ruled_out]
        self._favourite = options.decimal or likely_decimal
        self._is_told = bool(options.decimal)
        self._fitting = 0
        self._misfit = ""  # the cell that no reading of the earlier ones fits
        self._disputed = ""  # a cell on which two readings differ
        self._lossy: set[str] = set()  # the notations in which some numeral is not written back
        self._needs_notation = False  # whether a filter could misread a cell without knowing it
        self._has_lossy_sheet_cell = False
        self.is_open = True  # whether more cells could change how it is read

    def see(self, cell: str) -> None:
        if isinstance(cell, SheetCell):
            self._has_lossy_sheet_cell |= cell.value is None and _sheet_number(cell) is None
            return
        if not self._readings or cell.lower() in _MISSING:
            return
        values = {}
        for name in self._readings:
            with suppress(ValueError):
                values[name] = _READINGS[name](cell)
        if self._fitting and not values:
            self._misfit = cell
        self._fitting += bool(values)
        self._readings = list(values)
        self.is_open = bool(values)
        if len(set(values.values())) > 1:
            self._disputed = self._disputed or cell
        for name in _NOTATIONS:
            if name in values and not (cell.isdigit() or self._is_lossless(cell, values[name])):
                self._lossy.add(name)
        self._needs_notation |= _TWO_READINGS.fullmatch(cell) is not None

    def settle(self) -> str | None:
        """Why the cells stay text, if they can be read in two ways or only some of them in any."""
        if not self._fitting:
            self._readings = []
        if self._misfit:
            return f"{self._misfit!r:.40} is not a number, date or truth like the cells above it"
        if len(self._readings) < 2 or not self._disputed or self._readings[0] == self._favourite:
            return None
        one, other = (_READINGS[name](self._disputed) for name in self._readings)
        option = "dates" if "dmy" in self._readings else "decimal"
        (first, second), self._readings = self._readings[:2], []
        cure = f"give `{option}={first!r}` or {second}"
        return f"{self._disputed!r} could be {one} or {other}; {cure}"

    def read(self, cell: str) -> Any:
        if isinstance(cell, SheetCell):
            return self._read_sheet_cell(cell)
        if not self._readings:
            return cell or None
        if cell.lower() in _MISSING:
            return None
        name = self._readings[0]
        value = _READINGS[name](cell)
        if name not in _NOTATIONS:
            return value
        # Between commas, "1,2" is as likely a list as a fraction.
        is_doubted = name == "comma" and self._favourite == "point" and not self._needs_notation
        if name not in self._lossy and not is_doubted and not self._has_lossy_sheet_cell:
            return plain_number(value)
        return value if self._needs_notation else cell

    def _is_lossless(self, cell: str, spelling: str) -> bool:
        # 555 123 456 is a telephone number, unless the user says that numbers are written so.
        is_spaced = " " in cell and not re.search("[.,]", cell) and not self._is_told
        return is_written_back(spelling) and not is_spaced

    def _read_sheet_cell(self, cell: SheetCell) -> Any:
        if cell.value is not None:
            return cell.value
        is_lossy = self._has_lossy_sheet_cell or self._lossy.intersection(self._readings[:1])
        number = None if is_lossy else _sheet_number(cell)
        if number is not None:
            return number
        # Bare, 1,234 would leave a filter in doubt.
        return cell.replace(",", "") if _TWO_READINGS.fullmatch(cell) else str(cell)


def _sheet_number(cell: SheetCell) -> Any:
    """The number that is shown, if it is written back the same."""
    spelling = cell.replace(",", "")
    return plain_number(spelling) if is_written_back(spelling) else None
