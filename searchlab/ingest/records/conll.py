"""CoNLL's columns: a word on each line with its tag last, and a blank line between sentences."""

from collections.abc import Iterator
from itertools import groupby

from searchlab.ingest.fields import BadRecordError, Record
from searchlab.ingest.input_file import InputFile


def read_conll(file: InputFile) -> Iterator[Record]:
    width = 0
    for is_filled, group in groupby(file.lines(), lambda own: bool(own[1].strip())):
        lines = [own for own in group if is_filled and not own[1].startswith("-DOCSTART-")]
        rows = [line.strip().split("\t" if "\t" in line else None) for _, line in lines]
        for (number, line), row in zip(lines, rows, strict=True):
            width = width or max(len(row), 2)
            if (fault := file.check(line)) or len(row) != width:
                cause = f"as CoNLL, a word and its tag on each line, it needs {width} columns"
                yield number, fault or BadRecordError(cause)
                break
        else:
            if rows:
                yield lines[0][0], {"tokens": [r[0] for r in rows], "tags": [r[-1] for r in rows]}
