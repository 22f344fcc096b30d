"""Read a model's inputs, and labelled data, through the readers of documents."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from searchlab.errors import InputError, SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.documents import lift
from searchlab.ingest.example_forms import ABSENT, FORMS, Example, Names
from searchlab.ingest.fields import BadRecordError, Record, Wanted, find_field, missing_field
from searchlab.ingest.format_choice import choose_format
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.frames import FRAME, Frame, frame_records, is_frame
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
        counts = {len(learned.sources)} if learned.sources else set(map(len, form.sources))
        if named.sources and len(named.sources) not in counts:
            count, given = " or ".join(map(str, sorted(counts))), len(named.sources)
            raise UsageError(f"This {kind} takes {count} `source_fields=...`, not {given}.")
        # Each layout is one way to give the input: for each of its fields, the names to try.
        self._layouts = [] if named.sources else [*form.sources]
        if known := named.sources or learned.sources:
            self._layouts.insert(0, tuple((name,) for name in known))
        self._limit_to(counts)
        targets = (named.target,) if named.target else (learned.target, *form.target)
        self._targets = tuple(dict.fromkeys(filter(None, targets)))
        self._warnings = 0
        self.found = Fields()  # in the first labelled record
        self.unused: Names = ()  # the other fields of a record in which no target was found

    def from_file(self, path: str | os.PathLike[str], needs_targets: bool) -> list[Example]:
        if path != "-" and expand_home(path).is_dir():
            raise NotExamplesError(f"{path} is a folder; name the files that hold the examples.")
        with open_input(path, self._options.encoding or None) as file:
            return self._read(self._records(file, needs_targets), file.name, needs_targets)

    def from_values(self, values: Iterable[Any] | Frame, needs_targets: bool) -> list[Example]:
        """Each is a text, a tuple of texts, a list of words, or a record, such as a row."""
        if is_frame(values):
            return self._read(frame_records(values, self._wanted()), FRAME, needs_targets)
        records = ((f"item {n}", self._as_record(value)) for n, value in enumerate(values, 1))
        return self._read(records, "The input", needs_targets)

    def _read(self, records: Iterable[Record], file: str, needs_targets: bool) -> list[Example]:
        examples: list[Example] = []
        for place, record in records:
            try:
                if isinstance(record, BadRecordError):
                    raise record
                parts = self._form.unpack(record)
                examples += [self._example(part, needs_targets) for part in parts]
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
        for name in (*self._targets[:1], *(names[0] for names in self._layouts[0])):
            record = lift(record, name) if "." in name else record
        # A field that is named as the one is not found as the other by its usual name.
        free = [key for key in record if not find_field([key], [self._named.target])]
        for layout in self._layouts:
            sources = tuple(filter(None, (find_field(free, names) for names in layout)))
            if len(sources) == len(layout):
                break
        else:
            names = next(names for names in self._layouts[-1] if not find_field(free, names))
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
            self._limit_to({len(sources)})
        return example

    def _limit_to(self, counts: set[int]) -> None:
        """How many texts an example may have."""
        self._counts = counts
        self._layouts = [layout for layout in self._layouts if len(layout) in counts]

    def _as_record(self, value: Any) -> Mapping[str, Any] | BadRecordError:
        if isinstance(value, Mapping):
            return value
        is_several = isinstance(value, tuple) or (isinstance(value, list) and 2 in self._counts)
        is_words = self._form is FORMS["tagger"]
        values: Sequence[Any] = value if is_several and not is_words else [value]
        for layout in self._layouts:
            if len(layout) == len(values):
                return {names[0]: text for names, text in zip(layout, values, strict=True)}
        first, *others = (names[0] for names in self._layouts[0 if self._counts == {2} else -1])
        if not others:
            return BadRecordError("this model takes one text")
        takes = f"a {first} and a {others[0]}"
        return BadRecordError(f"this model takes {takes}; in a line, a tab comes between two")

    def _wanted(self) -> Wanted:
        fewest = min(map(len, self._layouts))
        fields = [
            tuple(dict.fromkeys(name for layout in self._layouts for name in layout[place]))
            for place in range(-fewest, 0)
        ]
        firsts = [name for layout in self._layouts if len(layout) > fewest for name in layout[0]]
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
        if numbers := [int(names[0]) for names in self._layouts[0] if names[0].isdecimal()]:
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
        name, wanted = self.format_of(file, needs_targets), self._wanted()
        if name == "conll" or (name == "text" and needs_targets and self._form is FORMS["tagger"]):
            yield from read_conll(file, needs_targets)
        elif FORMATS[name].gives == "cells":
            with FORMATS[name].read(file, wanted, self._options) as table:
                yield from text_records(table, wanted)
        elif FORMATS[name].has_records:
            yield from FORMATS[name].read(file, wanted, self._options)
        elif name == "text":
            for number, line in file.filled_lines():
                texts = line.strip("\n").split("\t", 1 if 2 in self._counts else 0)
                yield number, self._as_record(tuple(texts) if texts[1:] else texts[0])
        else:
            cause = "examples are records or lines; see `read_as=...`"
            raise NotExamplesError(f"{file.name} is one document, and {cause}.")
