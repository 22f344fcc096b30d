"""How to read a source. An index remembers these for each of its sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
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
    videos: bool | None
    skip_bad: bool | None
    max_pages: int | None
    delay: float | None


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
    videos: bool = False
    skip_bad: bool = False
    # For a site. They change no document, so options that differ only in these are equal.
    max_pages: int = field(default=10_000, compare=False)
    delay: float = field(default=1.0, compare=False)  # in seconds, between requests

    def __post_init__(self) -> None:
        if self.dates not in ("", "dmy", "mdy") or self.decimal not in ("", "point", "comma"):
            raise UsageError(
                "`dates=...` takes dmy or mdy, and `decimal=...` takes point or comma."
            )
        if not (isinstance(self.max_pages, int) and self.max_pages > 0):
            raise UsageError("`max_pages=...` takes a whole number from 1.")
        if not (isinstance(self.delay, int | float) and 0 <= self.delay <= 3600):
            raise UsageError("`delay=...` takes from 0 to 3,600 seconds.")

    def updated(self, given: Mapping[str, Any]) -> "ReaderOptions":
        defaults = {option.name: option.default for option in fields(self)}
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if name not in defaults:
                raise UsageError(f"There is no option '{name}' for reading a source.")
            if value is not None and isinstance(defaults[name], tuple):
                changes[name] = tuple(filter(None, [value] if isinstance(value, str) else value))
            elif value is not None:
                changes[name] = value
        return replace(self, **changes)
