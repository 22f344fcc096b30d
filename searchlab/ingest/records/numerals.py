"""Numbers as people write them: with either decimal mark, with thousands, or as amounts."""

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from searchlab.scanner import NUMBER

Number = int | float | Decimal

_PLAIN = re.compile(NUMBER)
# A leading 0 or +, or more digits than arithmetic needs, marks a code or a telephone number.
_NUMERALS = {
    notation: re.compile(
        rf"(?=.*[0-9])(-?)(0?|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}(?:[{group}'’\s][0-9]{{3}}){{1,4}})"
        rf"(?:[{point}]([0-9]+))?([eE][-+]?[0-9]{{1,3}})?"
    )
    for notation, point, group in (("point", ".", ","), ("comma", ",", "."))
}
_IP_ADDRESS = re.compile(r"[12]?[0-9]{1,2}(?:\.[0-2][0-9]{2}){3}")
_CURRENCY = "[$¢-¥֏؋৳฿៛\u20a0-\u20c0￥]"
_AMOUNT = re.compile(
    r"(?P<sign>[-−+(]?) ?"
    rf"(?P<before>[A-Z]{{0,2}}{_CURRENCY}|[^\W\d_]{{1,3}}\.?(?=\s)|[A-Z]{{3}}(?=[0-9]))?"
    r"\s*(?P<inner_sign>[-−(]?)(?P<numeral>[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?(?:[eE][-+]?[0-9]+)?)"
    r"(?P<closing>\)?)\s*(?P<after>[^\d\s()][^\d()]{0,11})?(?P<last>\)?)"
)


def plain_spelling(notation: str, numeral: str) -> str:
    """The same digits with a point and no thousands. Raises ValueError if it is no numeral."""
    match = _NUMERALS[notation].fullmatch(numeral.replace("−", "-")) if len(numeral) < 40 else None
    if match is None or _IP_ADDRESS.fullmatch(numeral):
        raise ValueError(numeral)
    sign, whole, fraction, exponent = match.groups("")
    return sign + re.sub("[^0-9]", "", whole) + f".{fraction}" * bool(fraction) + exponent


def plain_number(text: str) -> Number | None:
    """A Decimal only where a float would lose digits."""
    if len(text) >= 100 or not _PLAIN.fullmatch(text):
        return None
    if text.lstrip("-").isdigit():
        return int(text)
    number = float(text)
    is_held = len(text) < 16 or "e" in text.lower() or Decimal(repr(number)) == Decimal(text)
    return number if is_held else Decimal(text)


def is_written_back(spelling: str) -> bool:
    """Whether JSON's number is spelt the same, as 3.1 is and 3.10 and 1e5 are not."""
    return repr(plain_number(spelling)) == spelling


class NumberReader:
    """Reads the texts of one field. Together they tell its decimal mark and its unit."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = values

    def read(self, text: str) -> Number | None:
        if (number := plain_number(text)) is not None:
            return number
        amount = _amount(text)
        if amount is None or (_unit(amount) and not self._has_one_unit):
            return None
        spellings = _spellings(amount["numeral"])
        if len(set(spellings.values())) > 1:
            spelling = spellings.get(self._notation or _likely_notation(amount), "")
        else:
            spelling = next(iter(spellings.values()), amount["numeral"])
        if plain_number(spelling) is None:
            return None
        if amount["after"] == "%" and "e" not in spelling.lower():
            spelling = f"{Decimal(spelling).scaleb(-2):f}"
        is_negative = (amount["sign"] or amount["inner_sign"]) not in ("", "+")
        return plain_number("-" * is_negative + spelling)

    @cached_property
    def _amounts(self) -> list[re.Match[str]]:
        lists = (value if isinstance(value, list) else [value] for value in self._values)
        texts = (item for items in lists for item in items if isinstance(item, str))
        return [amount for text in texts if (amount := _amount(text))]

    @cached_property
    def _has_one_unit(self) -> bool:
        """2 GB is not less than 500 MB."""
        return len({_unit(amount) for amount in self._amounts}) == 1

    @cached_property
    def _notation(self) -> str:
        fits = {tuple(_spellings(amount["numeral"])) for amount in self._amounts}
        proven = [notations[0] for notations in fits if len(notations) == 1]
        return proven[0] if len(proven) == 1 else ""


def stand_in(text: str) -> str | None:
    """One of a few texts that tells a `NumberReader` as much about its field as this text does.

    None if the text's own reading may depend on the field, as those of 1,234 and 5 kg do.
    """
    if (amount := _amount(text)) is None:
        return ""
    if text.isdigit():
        return "1"
    spellings = _spellings(amount["numeral"])
    if _unit(amount) or (len(set(spellings.values())) > 1 and plain_number(text) is None):
        return None
    return {"point": "1.5", "comma": "1,5"}.get("".join(spellings), "1")


def _amount(text: str) -> re.Match[str] | None:
    amount = _AMOUNT.fullmatch(text) if len(text) < 60 else None
    return amount if amount and text.count("(") == text.count(")") else None


def _unit(amount: re.Match[str]) -> str:
    """What is beside the numeral, unless that is a currency's sign or a per cent."""
    unit = (amount["before"] or "") + (amount["after"] or "")
    return "" if re.fullmatch(rf"[A-Z]{{0,2}}{_CURRENCY}|%", unit) else unit


def _spellings(numeral: str) -> dict[str, str]:
    spellings = {}
    for notation in _NUMERALS:
        with suppress(ValueError):
            spellings[notation] = plain_spelling(notation, numeral)
    return spellings


def _likely_notation(amount: re.Match[str]) -> str:
    """For 1,234 and 1.234, when no other value of the field tells. Bare, 1,234 is not guessed."""
    if "." in amount["numeral"]:
        return "comma" if amount["after"] == "€" else "point"
    return "point" if amount["before"] or amount["after"] or amount["closing"] else ""
