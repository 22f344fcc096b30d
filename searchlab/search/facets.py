"""The fields that have few enough values to choose from a list."""

import json
import logging
import math
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from searchlab.ingest.fields import find_field
from searchlab.search.hits import DESCRIBED_FIELDS
from searchlab.store.comparisons import as_number
from searchlab.store.field_index import FieldIndex
from searchlab.store.filters import parse_filter, tests_in
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_SAMPLE = 1000  # Most fields can be ruled out from so many documents, with no full scan.
_FIELDS = 6
_VALUES = 50
_CHARACTERS = 100
_EXAMPLES = 12


@dataclass(frozen=True)
class FacetValue:
    value: str
    documents: int
    where: str  # the filter that finds them


@dataclass(frozen=True)
class Facet:
    field: str
    values: int
    """How many it has. `choices` may hold only some."""
    choices: list[FacetValue]

    __pydantic_config__: ClassVar = DESCRIBED_FIELDS


def facets(snapshot: Snapshot, where: str | None) -> list[Facet]:
    """With a filter, its fields' real values, which show why it matches nothing."""
    fields = snapshot.field_index
    if where:
        tests = tests_in(parse_filter(where)) if snapshot.size else ()
        names = list(dict.fromkeys(test.field for test in tests))[:_FIELDS]
        return [facet for name in names if (facet := _facet(fields, name, _EXAMPLES))]
    sample: dict[str, set[str]] = defaultdict(set)
    for metadata in fields.sample_metadata(_SAMPLE):
        for field, value in metadata.items():
            sample[field].update(_literals(value))
    names = [field for field in sorted(sample) if field and 0 < len(sample[field]) <= _VALUES]
    names = list(dict.fromkeys([*fields.label_fields(), *names]))
    found = (_facet(fields, name, _VALUES) for name in names[: 2 * _FIELDS])
    offered = [facet for facet in found if facet and 1 < facet.values <= _VALUES][:_FIELDS]
    # Each file has a path and a time of its own, so these are offered by folder and by period.
    for field, group in ("path", _by_folder), ("modified", _by_period):
        if (counts := fields.file_groups(field)) is None:
            _warn_of_too_many(field)
        elif counts and not find_field([*sample, *names], [field]):
            choices = group(counts)
            offered += [Facet(field, len(choices), choices)] * (0 < len(choices) <= _VALUES)
    return offered


def _warn_of_too_many(field: str) -> None:
    log.warning("The values of %s are left out, since a cluster cannot list so many.", field)


def _by_folder(paths: dict[str, int]) -> list[FacetValue]:
    """The folders just below the one that holds all the files."""
    start = os.path.commonprefix(list(paths)).rfind("/") + 1  # noqa: RUF071 (URLs are among them)
    folders: Counter[str] = Counter()
    for path, count in paths.items():
        if end := path.find("/", start) + 1:
            folders[path[:end]] += count
    return [
        FacetValue(folder, count, "path like " + _quoted(f"{folder}%", "'"))
        for folder, count in sorted(folders.items())
    ]


def _by_period(times: dict[str, int]) -> list[FacetValue]:
    """Years, months or days: the longest of which there are several."""
    for size in map(len, ("2026", "2026-01", "2026-01-31")):
        periods: Counter[str] = Counter()
        for time, count in times.items():
            periods[time[:size]] += count
        if len(periods) > 1:
            return [
                FacetValue(period, count, "modified = " + _quoted(period, "'"))
                for period, count in sorted(periods.items())
            ]
    return []


def _facet(fields: FieldIndex, field: str, most: int) -> Facet | None:
    """If there are over `most` values, it lists an evenly spaced sample of them."""
    if (counted := fields.counts(field)) is None:
        _warn_of_too_many(field)
        return None
    counts: Counter[tuple[str, str]] = Counter()
    for value, count in counted:
        counts.update(dict.fromkeys(_literals(value).items(), count))
    name = _quoted(field, '"')
    ordered = sorted(counts.items(), key=lambda counted: (_order(counted[0][1]), counted[0]))
    if len(ordered) > most:
        ordered = [ordered[step * (len(ordered) - 1) // (most - 1)] for step in range(most)]
    listed = [
        FacetValue(shown, count, f"{name} = {literal}") for (literal, shown), count in ordered
    ]
    return Facet(field, len(counts), listed)


def _literals(value: Any) -> dict[str, str]:
    """How a filter spells each item of a value, and how a person reads it."""
    literals = {}
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, int | float):
            spelt = json.dumps(int(item) if isinstance(item, float) and item.is_integer() else item)
            literals[spelt] = spelt
        elif isinstance(item, str) and 0 < len(item) <= _CHARACTERS:
            literals[_quoted(item, "'")] = item
    return literals


def _order(shown: str) -> tuple[float | Decimal, str]:
    """Numbers by their value, and then the rest by the alphabet."""
    number = as_number(shown)
    return math.inf if number is None else number, shown.casefold()


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
