"""Give a column of text its type: the one way of reading that fits all its cells."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from searchlab.ingest.fields import iso_text

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)
}
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DATE = re.compile(
    r"(\w{1,9})([-/. ]) ?(\w{1,9})[-/., ] ?([0-9]{1,4})"
    r"(?:,? ([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?)?"
)
# A leading 0 or +, or more digits than arithmetic needs, marks a code or a telephone number.
_NUMBERS = {
    point: re.compile(
        rf"(?=.*[0-9])(-?)(0?|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}(?:[{group}'’\s][0-9]{{3}}){{1,4}})"
        rf"(?:[{point}]([0-9]+))?([eE][-+]?[0-9]{{1,3}})?"
    )
    for point, group in (".,", ",.")
}


def _read_number(point: str, cell: str) -> int | float:
    match = _NUMBERS[point].fullmatch(cell.replace("−", "-")) if len(cell) < 40 else None
    if match is None:
        raise ValueError(cell)
    sign, whole, fraction, exponent = match.groups("")
    digits = sign + re.sub("[^0-9]", "", whole)
    number = float(f"{digits}.{fraction}{exponent}") if fraction or exponent else int(digits)
    if not math.isfinite(number):
        raise ValueError(cell)
    return number


def _read_truth(cell: str) -> bool:
    return bool(("false", "true").index(cell.lower()))


def _read_date(day_first: bool, cell: str) -> str:
    if _ISO_DATE.match(cell):
        return iso_text(datetime.fromisoformat(cell))
    match = _DATE.fullmatch(cell.lower())
    if match is None:
        raise ValueError(cell)
    first, mark, second, last, hour, minute, seconds, half = match.groups("")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, last
    elif first not in _MONTHS and (second in _MONTHS or mark == "." or day_first):
        day, month, year = first, second, last
    else:
        month, day, year = first, second, last
    # 1.2.10 is a version, and 1-2-10 a score.
    if len(year) != 4 and (len(year) != 2 or not (mark == "/" or month in _MONTHS)):
        raise ValueError(cell)
    full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    clock = hours, int(minute or 0), int(seconds or 0)
    return iso_text(datetime(full_year, _MONTHS.get(month) or int(month), int(day), *clock))


# Of two rivals, an option keeps one.
_READINGS: dict[str, Callable[[str], Any]] = {
    "point": partial(_read_number, "."),
    "comma": partial(_read_number, ","),
    "truth": _read_truth,
    "dmy": partial(_read_date, True),
    "mdy": partial(_read_date, False),
}
_RIVALS = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}


class Column:
    """It sees every cell, and then reads them."""

    def __init__(self, *chosen: str) -> None:
        ruled_out = {_RIVALS.get(name) for name in chosen}
        self.readings = [name for name in _READINGS if name not in ruled_out]
        self._fitting = 0
        self._misfit = ""  # the cell that no reading of the earlier ones fits
        self._disputed = ""  # a cell on which two readings differ

    def see(self, cell: str) -> None:
        if cell.lower() in _MISSING:
            return
        values = {}
        for name in self.readings:
            with suppress(ValueError):
                values[name] = _READINGS[name](cell)
        if self._fitting and not values:
            self._misfit = cell
        self._fitting += bool(values)
        self.readings = list(values)
        if len(set(values.values())) > 1:
            self._disputed = self._disputed or cell

    def settle(self, favourite: str) -> str | None:
        """Why the cells stay text, if they can be read in two ways or only some of them in any."""
        if not self._fitting:
            self.readings = []
        if self._misfit:
            return f"{self._misfit!r:.40} is not a number, date or truth like the cells above it"
        if len(self.readings) < 2 or not self._disputed or self.readings[0] == favourite:
            return None
        one, other = (_READINGS[name](self._disputed) for name in self.readings)
        flag = "--dates" if "dmy" in self.readings else "--decimal"
        choices, self.readings = " or ".join(self.readings), []
        return f"{self._disputed!r} could be {one} or {other}; give {flag} {choices}"

    def read(self, cell: str) -> Any:
        if not self.readings:
            return cell or None
        return None if cell.lower() in _MISSING else _READINGS[self.readings[0]](cell)
