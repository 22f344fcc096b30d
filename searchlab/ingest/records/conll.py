"""CoNLL's columns: a word on each line with its tag last, and a blank line between sentences."""

import re
from collections.abc import Iterator
from itertools import groupby
from statistics import mode

from searchlab.ingest.fields import BadRecordError, Record
from searchlab.ingest.input_file import InputFile

_HEADER = re.compile(r"(tokens?|words?)\s(.*\s)?(\w+_)?(tags?|labels?)", re.IGNORECASE)
_LEAST_REGULAR = 0.9  # A few bad lines are then reported as such.


def is_conll(file: InputFile) -> bool:
    """Unlike in lines of text or a table, blank lines group single words, whose tags repeat."""
    if file.suffix == ".conll":
        return True
    lines = [line for line in file.head.split("\n")[:-1] if not line.startswith("-DOCSTART-")]
    rows = [_cells(line) for line in lines if line.strip()]
    groups = groupby(map(str.strip, lines), bool)
    sizes = [len(list(group)) for is_filled, group in groups if is_filled]
    if len(sizes) < 2 or max(sizes) < 2:
        return False
    width = mode(map(len, rows))
    tags = [row[-1] for row in rows if len(row) == width > 1 and " " not in row[-1]]
    return len(set(tags)) < len(tags) >= _LEAST_REGULAR * len(rows)


def read_conll(file: InputFile, needs_tags: bool) -> Iterator[Record]:
    """Each column is also a field by its number."""
    width = 0
    for is_filled, group in groupby(file.lines(), lambda pair: bool(pair[1].strip())):
        lines = [pair for pair in group if is_filled and not pair[1].startswith("-DOCSTART-")]
        if lines and not width and _HEADER.fullmatch(" ".join(_cells(lines[0][1]))):
            del lines[0]
        rows = [_cells(line) for _, line in lines]
        for (number, line), row in zip(lines, rows, strict=True):
            width = width or max(len(row), 1 + needs_tags)
            if (fault := file.check(line)) or len(row) != width:
                cause = f"as CoNLL, a word and its tag on each line, it needs {width} columns"
                yield number, fault or BadRecordError(cause)
                break
        else:
            if columns := list(zip(*rows, strict=True)):
                named = {"tokens": columns[0]} | ({"tags": columns[-1]} if width > 1 else {})
                yield lines[0][0], named | {str(n): column for n, column in enumerate(columns, 1)}


def _cells(line: str) -> list[str]:
    if "\t" not in line:
        return line.split()
    # A spreadsheet quotes cells, but a lone quote is a word.
    return [
        cell[1:-1].replace('""', '"') if len(cell) > 2 and cell[0] == cell[-1] == '"' else cell
        for cell in line.strip().split("\t")
    ]
