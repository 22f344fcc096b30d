"""A corpus as the passages that a model would read, tokenised once and mapped from disk."""

import json
import logging
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from searchlab.arrays import Array, Ints, Longs, offsets_of
from searchlab.checked_files import CheckedFile, map_arrays, write_arrays
from searchlab.encoders.passages import Splitter
from searchlab.errors import SearchlabError

log = logging.getLogger(__name__)

Text = tuple[str, str, str]  # a document's id, title and text

_GROUP = 256
# Fewer cannot be cut in two, or give a word a neighbour.
_LEAST_TOKENS = 2


def write_tokens(folder: Path, splitter: Splitter, texts: Iterable[Text]) -> None:
    """A spelt word is stored as its number in a table of the distinct spellings."""
    lengths, owners = array("q"), array("q")
    spellings: dict[bytes, int] = {}
    with (folder / "tokens").open("wb") as file, (folder / "ids").open("w") as ids:
        for number, (key, passages) in enumerate(_cut(splitter, iter(texts))):
            ids.write(json.dumps(key) + "\n")
            for tokens in passages:
                if tokens.ndim == 2:
                    rows = (spellings.setdefault(row.tobytes(), len(spellings)) for row in tokens)
                    tokens = np.fromiter(rows, np.int32)
                file.write(tokens.tobytes())
                lengths.append(len(tokens))
                owners.append(number)
    if not lengths:
        raise SearchlabError("The data holds no text that this model can read.")
    if unread := number + 1 - len(set(owners)):
        log.warning("%d documents are blank, or the model cannot read them.", unread)
    table = np.frombuffer(b"".join(spellings), np.int32)
    arrays = {"offsets": offsets_of(np.array(lengths)), "owners": np.array(owners), "table": table}
    write_arrays(folder / "passages", arrays)


def _cut(splitter: Splitter, texts: Iterator[Text]) -> Iterator[tuple[str, list[Ints]]]:
    while group := list(islice(texts, _GROUP)):
        cuts = splitter.documents([(title, text) for _, title, text in group])
        for (key, _, _), passages in zip(group, cuts, strict=True):
            own = [
                splitter.own_tokens(passage) for passage in passages if splitter.can_read(passage)
            ]
            # Each passage repeats the title, which would then weigh too much, and could not be
            # kept aside.
            own[1:] = [tokens[_shared_start(tokens, own[0]) :] for tokens in own[1:]]
            yield key, [tokens for tokens in own if len(tokens) >= _LEAST_TOKENS]


def _shared_start(one: Ints, other: Ints) -> int:
    size = min(len(one), len(other))
    return int(np.argmax(numbers_of(one)[:size] != numbers_of(other)[:size]))


class TokenStore:
    def __init__(self, folder: Path, characters: int) -> None:
        stored = map_arrays(CheckedFile(folder / "passages"))
        arrays = {name: array.whole for name, array in stored.items()}
        self._folder = folder
        self._tokens = np.asarray(np.memmap(folder / "tokens", np.int32, "r"))
        self._offsets: Longs = arrays["offsets"]
        self._spellings = arrays["table"].reshape(-1, 1 + characters) if characters else None
        self.owners: Longs = arrays["owners"]  # each passage's document, in ascending order
        self.is_first = np.diff(self.owners, prepend=-1) > 0  # of its document
        self.lengths: Longs = np.diff(self._offsets)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, passage: int) -> Ints:
        end = self._offsets[passage + 1]
        tokens = self._tokens[end - self.lengths[passage] : end]
        own: Ints = tokens if self._spellings is None else self._spellings[tokens]
        return own

    def set_aside(self, passage: int, size: int) -> Ints:
        """A passage's first tokens, which it then no longer has."""
        tokens = self[passage][:size]
        self.lengths[passage] -= size
        return tokens

    def counts(self, vocabulary: int) -> Longs:
        counts = np.zeros(vocabulary, np.int64)
        for start in range(0, len(self._tokens), 1 << 24):
            tokens = self._tokens[start : start + (1 << 24)]
            own = tokens if self._spellings is None else self._spellings[tokens, 0]
            counts += np.bincount(own, minlength=vocabulary)
        return counts

    def first_passages(self, keys: set[str]) -> dict[str, int]:
        """Of those of these documents that have any."""
        with (self._folder / "ids").open() as file:
            numbers = {key: n for n, key in enumerate(map(json.loads, file)) if key in keys}
        places = np.searchsorted(self.owners, list(numbers.values()))
        has_any = self.owners.take(places, mode="clip") == list(numbers.values())
        return {
            key: int(place) for key, place, has in zip(numbers, places, has_any, strict=True) if has
        }


def numbers_of(tokens: Array) -> Array:
    """A spelt word starts with its number."""
    numbers: Array = tokens[:, 0] if tokens.ndim == 2 else tokens
    return numbers


def crop(tokens: Array, length: int, random: np.random.Generator) -> Array:
    start = random.integers(max(len(tokens) - length, 0) + 1)
    return tokens[start : start + length]
