"""What each option of a ranker may be."""

from dataclasses import fields
from typing import Any, NamedTuple

from searchlab.errors import UsageError


class Limit(NamedTuple):
    least: float
    most: float
    is_whole: bool = False


WEIGHT = Limit(0.001, 1000)
_LIMITS = {
    "depth": Limit(1, 10_000, is_whole=True),
    "dense": WEIGHT,
    "exact": Limit(0, 1, is_whole=True),
    "feedback": Limit(0, 100, is_whole=True),
    "terms": Limit(1, 1000, is_whole=True),
    "mix": Limit(0, 0.99),
    "proximity": Limit(0, 10),
    "smoothing": Limit(0, 1),
    "k": Limit(0, 10_000),
}


def check_options(name: str, ranker: Any) -> None:
    for option in (field.name for field in fields(ranker) if field.name in _LIMITS):
        value, (least, most, is_whole) = getattr(ranker, option), _LIMITS[option]
        if value is None:
            continue
        if not least <= value <= most or (is_whole and value != int(value)):
            raise UsageError(
                f"The {option} of {name} must be {'a whole number ' * is_whole}"
                f"from {least:g} to {most:g}, not {value:g}."
            )
