"""Read a model's inputs, and labelled data, through the readers of documents."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.documents import lift
from searchlab.ingest.example_forms import ABSENT, FORMS, Example, Names
from searchlab.ingest.fields import (
    BadRecordError,
    Record,
    Wanted,
    find_field,
    missing_field,
)
from searchlab.ingest.format_choice import choose_format, open_table, read_records
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.conll import is_conll, read_conll
from searchlab.ingest.records.delimited import find_layout
from searchlab.ingest.records.headers import HEADER_WITHIN
from searchlab.ingest.records.tables import text_records
from searchlab.messages import described

log = logging.getLogger(__name__)

_MAX_WARNINGS = 8


class NotExamplesError(UsageError):
    """A folder or a whole document, which only what learns from text alone can use."""


class Fields(NamedTuple):
    """The fields that hold an example. Where none is named, the usual names are tried."""

    sources: Names = ()
    target: str = ""

    @classmethod
    def of(cls, sources: Sequence[str] | None, target: str | None) -> "Fields":
        return cls((sources,) if isinstance(sources, str) else tuple(sources or ()), target or "")


class ExampleReader:
    def __init__(
        self,
        kind: str,
        named: Fields,
        learned: Fields,
        options: ReaderOptions,
        reads_targets: bool = True,
    ) -> None:
        """The user's `named` fields must be there. Those `learned` in training are tried first."""
        form = self._form = FORMS[kind]
        self._options, self._reads_targets = options, reads_targets
        self._named = named = named._replace(sources=named.sources or options.text_fields)
        field_sets = [
            tuple((name,) for name in given.sources) for given in (named, learned) if given.sources
        ]
        counts = (
            {len(learned.sources)}
            if learned.sources
            else {len(field_set) for field_set in form.sources}
        )
        if named.sources and len(named.sources) not in counts:
            count = " or ".join(map(str, sorted(counts)))
            raise UsageError(
                f"This {kind} takes {count} `source_fields=...`, not {len(named.sources)}."
            )
        usual = [field_set for field_set in form.sources if len(field_set) in counts]
        self._field_sets = field_sets[:1] if named.sources else [*field_sets, *usual]
        self._targets = (named.target,) if named.target else (learned.target, *form.target)
        self._targets = tuple(dict.fromkeys(filter(None, self._targets)))
        self._counts = counts
        self._warnings = 0
        self.found = Fields()  # in the first labelled record
        self.unused: Names = ()  # the other fields of a record in which no target was found

    def from_file(self, path: str | os.PathLike[str], needs_targets: bool) -> list[Example]:
        if path != "-" and expand_home(path).is_dir():
            raise NotExamplesError(f"{path} is a folder; name the files that hold the examples.")
        with open_input(path, self._options.encoding or None) as file:
            return self._read(self._records(file, needs_targets), file.name, needs_targets)

    def from_values(self, values: Iterable[Any], needs_targets: bool) -> list[Example]:
        """Each is a text, a tuple of texts, a list of words, or a record."""
        records = (
            (f"item {number}", self._as_record(item)) for number, item in enumerate(values, 1)
        )
        return self._read(records, "The input", needs_targets)

    def _read(self, records: Iterable[Record], file: str, needs_targets: bool) -> list[Example]:
        examples: list[Example] = []
        for place, record in records:
            try:
                if isinstance(record, BadRecordError):
                    raise record
                examples += [
                    self._example(part, needs_targets) for part in self._form.unpack(record)
                ]
            except BadRecordError as error:
                if not self._options.skip_bad:
                    raise InputError(file, place, error) from None
                self._warnings += 1
                if self._warnings <= _MAX_WARNINGS:
                    log.warning("Skipped %s", described(InputError(file, place, error)))
        if self._warnings > _MAX_WARNINGS:
            log.warning("%d bad records were skipped in all.", self._warnings)
        if needs_targets and not examples:
            raise SearchlabError(f"{file} holds no examples.")
        return examples

    def _example(self, record: Mapping[str, Any], needs_targets: bool) -> Example:
        for name in (*self._targets[:1], *(names[0] for names in self._field_sets[0])):
            record = lift(record, name) if "." in name else record
        # A field that is named as the one is not found as the other by its usual name.
        free = [key for key in record if not find_field([key], [self._named.target])]
        for field_set in self._field_sets:
            sources = tuple(filter(None, (find_field(free, names) for names in field_set)))
            if len(sources) == len(field_set):
                break
        else:
            names = next(names for names in self._field_sets[-1] if not find_field(free, names))
            raise missing_field("source", record, names, "source_fields")
        target = find_field([key for key in record if key not in sources], self._targets)
        if target is None and needs_targets:
            raise missing_field("target", record, self._targets, "target_field")
        if target is None and not self.unused:
            self.unused = tuple(key for key in record if key not in sources)
        value = record[target] if target and self._reads_targets else ABSENT
        example = self._form.read([record[key] for key in sources], value)
        if example.targets is None and needs_targets:
            raise BadRecordError(f"its {target!r} is empty")
        if target and not self.found.target:
            self.found = Fields(sources, target)
            self._counts = {len(sources)}
            self._field_sets = [
                field_set for field_set in self._field_sets if len(field_set) == len(sources)
            ]
        return example

    def _as_record(self, value: Any) -> Mapping[str, Any] | BadRecordError:
        if isinstance(value, Mapping):
            return value
        is_several = isinstance(value, tuple) or (isinstance(value, list) and 2 in self._counts)
        is_words = self._form is FORMS["tagger"]
        values: Sequence[Any] = value if is_several and not is_words else [value]
        for field_set in self._field_sets:
            if len(field_set) == len(values):
                return {names[0]: text for names, text in zip(field_set, values, strict=True)}
        first, second = (
            names[0] for names in [*self._field_sets[0 if self._counts == {2} else -1], ("",)][:2]
        )
        takes = f"a {first} and a {second}" if second else "one text"
        hint = "; in a line, a tab comes between two" * bool(second)
        return BadRecordError(f"this model takes {takes}{hint}")

    def _wanted(self) -> Wanted:
        fields = [
            tuple(
                dict.fromkeys(name for field_set in self._field_sets for name in field_set[place])
            )
            for place in range(-min(map(len, self._field_sets)), 0)
        ]
        firsts = tuple(
            name
            for field_set in self._field_sets
            if len(field_set) > len(fields)
            for name in field_set[0]
        )
        return [self._targets or ("id", "_id"), *[firsts] * bool(firsts), *fields]

    def format_of(self, file: InputFile, needs_targets: bool) -> str:
        """A text file may be a table, and a TSV with no header may be lines of pairs."""
        name = choose_format(file, self._options.read_as).name
        if name not in ("text", "tsv") or self._options.read_as:
            return name
        if self._form is FORMS["tagger"] and is_conll(file):
            return "conll"
        separator, header = find_layout(file, self._wanted())
        lines = [line for line in file.head.split("\n")[:HEADER_WITHIN] if line.strip()]
        is_even = all(separator in line for line in lines[:-1] or lines)
        if numbers := [int(names[0]) for names in self._field_sets[0] if names[0].isdecimal()]:
            is_parted = is_even and (separator == "\t" or any(self._named))
            if needs_targets or (is_parted and len(header.cells) >= max(numbers)):
                return "csv"
        if name == "tsv":
            is_pairs = self._counts == {2} and len(header.cells) == 2 and not header.recognised
            return "text" if is_pairs and not needs_targets else name
        # A sentence may begin with "Review," too.
        is_prose = any(len(cell.split()) > 2 for cell in header.cells)
        is_headed = header.recognised > 1 or (header.recognised and is_even and len(lines) > 1)
        is_named = any(self._named) and needs_targets
        is_named |= bool(self._named.sources and header.recognised)
        return "csv" if is_named or (is_headed and len(header.cells) > 1 and not is_prose) else name

    def _records(self, file: InputFile, needs_targets: bool) -> Iterator[Record]:
        name = self.format_of(file, needs_targets)
        if name == "conll" or (name == "text" and needs_targets and self._form is FORMS["tagger"]):
            return read_conll(file, needs_targets)
        if FORMATS[name].gives == "cells":
            return self._rows(file, name)
        if FORMATS[name].has_records:
            return read_records(FORMATS[name], file, self._wanted(), self._options)
        if name != "text":
            raise NotExamplesError(
                f"{file.name} is one document, and examples are records or lines; "
                "see `read_as=...`."
            )
        return (
            (number, self._as_record(self._cells(line.strip("\n"))))
            for number, line in file.filled_lines()
        )

    def _rows(self, file: InputFile, name: str) -> Iterator[Record]:
        with open_table(FORMATS[name], file, self._wanted(), self._options) as table:
            yield from text_records(table, self._wanted())

    def _cells(self, line: str) -> str | tuple[str, ...]:
        first, *second = line.split("\t", 1)
        return (first, *second) if 2 in self._counts and second else line
