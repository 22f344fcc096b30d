"""Samplers. Each batch is seeded by its number, so a resumed run sees the same data."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from searchlab.arrays import Array, Longs

Random = np.random.Generator

# So that examples of nearly the same length meet other ones in each epoch.
_JITTER = 0.1


class TrainingBatch(NamedTuple):
    inputs: tuple[Tensor, ...]  # the arguments of an objective
    tokens: int
    # It makes the same examples into this many smaller batches, or as many as they allow.
    split: Callable[[int], list["TrainingBatch"]] | None = None

    @classmethod
    def of(cls, tokens: int, *arrays: Array) -> "TrainingBatch":
        return cls(tuple(map(torch.from_numpy, map(np.ascontiguousarray, arrays))), int(tokens))

    def on(self, device: torch.device) -> tuple[Tensor, ...]:
        return tuple(tensor.to(device, non_blocking=True) for tensor in self.inputs)


Collate = Callable[[Longs, Random], TrainingBatch]  # It is given the numbers of a batch's examples.


def splittable(examples: Longs, collate: Collate, seed: list[int], least: int) -> TrainingBatch:
    """A batch whose parts have at least `least` examples."""

    def split(parts: int) -> list[TrainingBatch]:
        random = np.random.default_rng(seed)
        groups = np.array_split(examples, max(min(parts, len(examples) // least), 1))
        return [collate(group, random) for group in groups]

    return split(1)[0]._replace(split=split)


class Sampler:
    """Batches by their numbers, which go on counting through the epochs.

    `shuffle` deals the examples into the `size` batches of one epoch. A part of a batch has at
    least `least` examples.
    """

    def __init__(
        self,
        size: int,
        shuffle: Callable[[Random], list[Longs]],
        collate: Collate,
        seed: int,
        least: int = 1,
    ) -> None:
        self.size, self._collate, self._seed, self._least = size, collate, seed, least
        self._epoch = lru_cache(2)(lambda epoch: shuffle(np.random.default_rng([seed, 0, epoch])))

    def __call__(self, number: int) -> TrainingBatch:
        epoch, place = divmod(number, self.size)
        examples = self._epoch(epoch)[place]
        return splittable(examples, self._collate, [self._seed, 1, number], self._least)


def bucket_sampler(lengths: Array, budget: int, seed: int, collate: Collate) -> Sampler:
    """Examples of like length, about `budget` tokens to a batch, in a new order each epoch."""
    lengths = np.maximum(lengths, 1)
    longest_first, cuts = -np.sort(-lengths), [0]
    while cuts[-1] < len(lengths):
        cuts.append(cuts[-1] + max(budget // int(longest_first[cuts[-1]]), 2))
    if len(cuts) > 2 and len(lengths) - cuts[-2] < 2:
        del cuts[-2]  # A batch of one would have no negatives.

    def shuffle(random: Random) -> list[Longs]:
        jitter = random.uniform(1, 1 + _JITTER, len(lengths))
        groups = np.split(np.argsort(-lengths * jitter), cuts[1:-1])
        return [groups[place] for place in random.permutation(len(groups))]

    return Sampler(len(cuts) - 1, shuffle, collate, seed, least=2)


def stream_sampler(tokens: Array, length: int, budget: int, seed: int) -> Sampler:
    """Cut a stream anew in each epoch, into rows of `length` tokens and the next one to predict."""
    length = min(length, len(tokens) - 1)
    count = (len(tokens) - 1) // length
    rows = min(max(budget // length, 1), count)

    def shuffle(random: Random) -> list[Longs]:
        starts = random.permutation(count) * length + random.integers(length)
        return list(starts[: count - count % rows].reshape(-1, rows))

    def collate(starts: Longs, _: Random) -> TrainingBatch:
        batch = tokens.take(starts[:, None] + np.arange(length + 1), mode="wrap")
        return TrainingBatch.of(len(starts) * length, batch.astype(np.int64))

    return Sampler(count // rows, shuffle, collate, seed)


def prefetched(
    batch: Callable[[int], TrainingBatch], first: int, stride: int, pin: bool
) -> Iterator[TrainingBatch]:
    """Each batch is made, and pinned for the copy to a GPU, while the one before it runs."""

    def make(number: int) -> TrainingBatch:
        made = batch(number)
        return made._replace(inputs=tuple(t.pin_memory() for t in made.inputs)) if pin else made

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(make, first)
        for number in itertools.count(first + stride, stride):
            ready, coming = coming, pool.submit(make, number)
            yield ready.result()
