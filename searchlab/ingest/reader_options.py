"""How to read a source. An index remembers these for each of its sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from searchlab.errors import UsageError


class ReaderArguments(TypedDict, total=False):
    """`ReaderOptions` as callers give them. None keeps what the source had."""

    encoding: str | None
    read_as: str | None
    id_prefix: str | None
    id_field: str | None
    title_field: str | None
    text_fields: Sequence[str] | None
    table: str | None
    dates: str | None
    decimal: str | None
    include: Sequence[str] | None
    exclude: Sequence[str] | None
    records: bool | None
    images: bool | None
    skip_bad: bool | None


@dataclass(frozen=True)
class ReaderOptions:
    """Where an option is empty, the reader decides."""

    encoding: str = ""
    read_as: str = ""
    id_prefix: str = ""
    id_field: str = ""
    title_field: str = ""
    text_fields: tuple[str, ...] = ()
    table: str = ""  # or sheet
    dates: str = ""
    decimal: str = ""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    records: bool = False
    images: bool = False
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.dates not in ("", "dmy", "mdy") or self.decimal not in ("", "point", "comma"):
            raise UsageError(
                "`dates=...` takes dmy or mdy, and `decimal=...` takes point or comma."
            )

    def updated(self, given: Mapping[str, Any]) -> "ReaderOptions":
        defaults = {field.name: field.default for field in fields(self)}
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if name not in defaults:
                raise UsageError(f"There is no option '{name}' for reading a source.")
            if value is not None and isinstance(defaults[name], tuple):
                changes[name] = tuple(filter(None, [value] if isinstance(value, str) else value))
            elif value is not None:
                changes[name] = value
        return replace(self, **changes)
