"""The text files of word2vec and GloVe: a word and its numbers on each line."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats
from searchlab.errors import InputError, UnreadableError
from searchlab.files import expand_home
from searchlab.ingest.input_file import open_input

VECTORS = "vectors.txt"


class WordVectors(NamedTuple):
    words: list[str]
    table: Floats


def read_vectors(path: Path, wanted: Collection[str] | None = None) -> WordVectors:
    """Words are lowercased. If two then collide, the first stays, as it is the commoner."""
    path = expand_home(path)
    found: dict[str, Floats] = {}
    width = count = lines = 0
    with open_input(path / VECTORS if path.is_dir() else path) as file:
        for number, line in file.filled_lines():
            if not width:
                first = line.split()
                has_header = len(first) == 2 and "".join(first).isdecimal()
                count, width = map(int, first) if has_header else (0, len(first) - 1)
                if has_header:
                    continue
            # Some of GloVe's words have spaces in them.
            word, *numbers = line.rstrip().replace("\t", " ").rsplit(" ", width)
            word, lines = word.lower(), lines + 1
            try:
                if len(numbers) != width or not width:
                    raise ValueError(numbers)
                if word not in found and (wanted is None or word in wanted):
                    found[word] = np.asarray_chkfinite(numbers, np.float32)
            except ValueError:
                cause = f"this is not a word and {width or 'its'} numbers"
                raise InputError(file.name, number, cause) from None
    if lines < count:
        raise UnreadableError(file.name, f"it ends after {lines:,} of its {count:,} words")
    if not found:
        raise UnreadableError(file.name, "it has a vector for none of the words")
    return WordVectors(list(found), np.stack(list(found.values())))


def write_vectors(path: Path, vectors: WordVectors, with_header: bool) -> None:
    """word2vec's files have the header, and GloVe's do not."""
    with path.open("w", encoding="utf-8") as file:
        if with_header:
            print(*vectors.table.shape, file=file)
        template = " ".join(["%.6g"] * vectors.table.shape[1])
        for word, vector in zip(*vectors, strict=True):
            print(word, template % tuple(vector.tolist()), file=file)
