"""A ranker's options are the fields of its dataclass. Their limits and spelling follow from it."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args

from searchlab.errors import UsageError

BARE_MODEL = re.compile(r"""[^\s+>,)'"][^\s+>,)]*""")


class Range(NamedTuple):
    """The limits of an option, as in `power: Annotated[float, Range(0, 10)] = 1`."""

    least: float
    most: float


WEIGHTS = Range(0.001, 1000)
Weight = Annotated[float | None, WEIGHTS]
Depth = Annotated[int | None, Range(1, 10_000)]


class Option(NamedTuple):
    default: float | None
    limits: Range | None
    is_whole: bool
    group: str | None  # the field that holds it, if it is in a nested dataclass as BM25's k1 is

    def value(self, ranker: Any, name: str) -> Any:
        return getattr(getattr(ranker, self.group) if self.group else ranker, name)


@cache
def options_of(kind: type, group: str | None = None) -> dict[str, Option]:
    """The numbers that a spec can set between brackets, by name."""
    options: dict[str, Option] = {}
    for field in fields(kind):
        is_annotated = hasattr(field.type, "__metadata__")
        number, limits = get_args(field.type) if is_annotated else (field.type, None)
        default: Any = field.default
        if is_dataclass(field.default):
            options |= options_of(default.__class__, field.name)
        elif field.init and number in (int, int | None, float, float | None):
            options[field.name] = Option(default, limits, number in (int, int | None), group)
    return options


def check_options(name: str, ranker: Any) -> None:
    for key, option in options_of(ranker.__class__).items():
        if option.limits is None or (value := option.value(ranker, key)) is None:
            continue
        least, most = option.limits
        if not least <= value <= most or (option.is_whole and value != int(value)):
            raise UsageError(
                f"The {key} of {name} must be {'a whole number ' * option.is_whole}"
                f"from {least:g} to {most:g}, not {value:g}."
            )


def as_arguments(kind: type, numbers: Mapping[str, float]) -> dict[str, Any]:
    """The numbers of a spec, as keyword arguments for the ranker's class."""
    options = options_of(kind)
    by_group: dict[str | None, dict[str, Any]] = {}
    for key, number in numbers.items():
        option = options[key]
        value = int(number) if option.is_whole and number.is_integer() else number
        by_group.setdefault(option.group, {})[key] = value
    groups = {key: type(getattr(kind, key))(**values) for key, values in by_group.items() if key}
    return by_group.get(None, {}) | groups


def spell(name: str, ranker: Any) -> str:
    """The ranker's spec, with the options that differ from their defaults."""
    listed = ",".join(
        f"{key}={spell_number(value)}"
        for key, option in options_of(ranker.__class__).items()
        if (value := option.value(ranker, key)) != option.default
    )
    spec = f"{name}({listed})" if listed else name
    if (model := getattr(ranker, "model", None)) is None:
        return spec
    quote = "" if BARE_MODEL.fullmatch(model) else "'" if '"' in model else '"'
    return f"{spec}:{quote}{model}{quote}"


def spell_number(value: float) -> str:
    return repr(value).removesuffix(".0")
