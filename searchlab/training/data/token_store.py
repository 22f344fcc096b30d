"""A corpus as the passages that a model would read, tokenised once and mapped from disk."""

import json
import logging
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from searchlab.arrays import Array, Ints, Longs, offsets_of
from searchlab.checked_files import CheckedFile, map_arrays, write_arrays
from searchlab.encoders.passages import TokenSplitter
from searchlab.errors import SearchlabError
from searchlab.training.data.samplers import Random, Sampler, TrainingBatch, bucket_sampler

log = logging.getLogger(__name__)

Text = tuple[str, str, str]  # a document's id, title and text

_GROUP = 256
# A shorter passage cannot be cut in two, and gives no word a neighbour.
_MIN_TOKENS = 2


def write_tokens(folder: Path, splitter: TokenSplitter, texts: Iterable[Text]) -> None:
    """A spelt word is stored as its number in a table of the distinct spellings."""
    lengths, owners = array("q"), array("q")
    spellings: dict[bytes, int] = {}
    with (folder / "tokens").open("wb") as file, (folder / "ids").open("w") as ids:
        for number, (key, passages) in enumerate(_passages(splitter, iter(texts))):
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


def _passages(splitter: TokenSplitter, texts: Iterator[Text]) -> Iterator[tuple[str, list[Ints]]]:
    while group := list(islice(texts, _GROUP)):
        cuts = splitter.documents([(title, text) for _, title, text in group])
        for (key, _, _), passages in zip(group, cuts, strict=True):
            parts = [splitter.unframed(p.input) for p in passages if splitter.can_read(p)]
            # Each passage repeats the title, which would then weigh too much, and could not be
            # kept aside.
            parts[1:] = [tokens[_shared_start(tokens, parts[0]) :] for tokens in parts[1:]]
            yield key, [tokens for tokens in parts if len(tokens) >= _MIN_TOKENS]


def _shared_start(one: Ints, other: Ints) -> int:
    size = min(len(one), len(other))
    return int(np.argmax(token_ids(one)[:size] != token_ids(other)[:size]))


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
        return tokens if self._spellings is None else self._spellings[tokens]

    def set_aside(self, passage: int, size: int) -> Ints:
        """Take the first tokens off a passage, and return them."""
        tokens = self[passage][:size]
        self.lengths[passage] -= size
        return tokens

    def counts(self, vocabulary: int) -> Longs:
        counts = np.zeros(vocabulary, np.int64)
        for start in range(0, len(self._tokens), 1 << 24):
            tokens = self._tokens[start : start + (1 << 24)]
            ids = tokens if self._spellings is None else self._spellings[tokens, 0]
            counts += np.bincount(ids, minlength=vocabulary)
        return counts

    def log_frequencies(self, vocabulary: int) -> Tensor:
        """Of each token, with add-one smoothing."""
        counts = self.counts(vocabulary) + 1.0
        return torch.from_numpy(np.log(counts / counts.sum()))

    def first_passages(self, keys: set[str]) -> dict[str, int]:
        """By id, for those of these documents that have a passage."""
        with (self._folder / "ids").open() as file:
            numbers = {key: n for n, key in enumerate(map(json.loads, file)) if key in keys}
        places = np.searchsorted(self.owners, list(numbers.values()))
        has_any = self.owners.take(places, mode="clip") == list(numbers.values())
        return dict(compress(zip(numbers, places.tolist(), strict=True), has_any))


class PassageSplit(NamedTuple):
    store: TokenStore
    passages: Longs

    def sampler(
        self,
        collate: Callable[["PassageSplit", Longs, Random], TrainingBatch],
        batch_tokens: int,
        seed: int,
        max_length: int | None = None,
    ) -> Sampler:
        """`collate` is given a batch's passages, and crops them to the `max_length`."""

        def batch(places: Longs, random: Random) -> TrainingBatch:
            return collate(self, self.passages[places], random)

        lengths = self.store.lengths[self.passages].clip(0, max_length)
        return bucket_sampler(lengths, batch_tokens, seed, batch)


class Splits(NamedTuple):
    training: PassageSplit
    validation: PassageSplit


def token_ids(tokens: Array) -> Array:
    """A spelt word's row is its id, and then its characters."""
    numbers: Array = tokens[:, 0] if tokens.ndim == 2 else tokens
    return numbers


def crop(tokens: Array, length: int, random: Random) -> Array:
    start = random.integers(max(len(tokens) - length, 0) + 1)
    return tokens[start : start + length]
