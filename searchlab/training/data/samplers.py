"""Samplers. Each batch is seeded by its number, so a resumed run sees the same data."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import count
from typing import NamedTuple, Protocol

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

    @classmethod
    def of(cls, tokens: int, *arrays: Array) -> "TrainingBatch":
        return cls(tuple(map(torch.from_numpy, map(np.ascontiguousarray, arrays))), int(tokens))

    def on(self, device: torch.device) -> tuple[Tensor, ...]:
        return tuple(tensor.to(device, non_blocking=True) for tensor in self.inputs)


class Sampler(Protocol):
    def __len__(self) -> int:
        """The batches in an epoch."""

    def __call__(self, number: int) -> TrainingBatch:
        """Numbers go on counting through the epochs."""


class BucketSampler:
    """Examples of like length, about `budget` tokens to a batch, in a new order each epoch.

    `collate` makes a batch from the numbers of its examples.
    """

    def __init__(
        self,
        lengths: Array,
        budget: int,
        seed: int,
        collate: Callable[[Longs, Random], TrainingBatch],
    ) -> None:
        self._lengths, self._seed, self._collate = np.maximum(lengths, 1), seed, collate
        longest_first = -np.sort(-self._lengths)
        self._cuts = [0]
        while self._cuts[-1] < len(lengths):
            self._cuts.append(self._cuts[-1] + max(budget // int(longest_first[self._cuts[-1]]), 2))
        if len(self._cuts) > 2 and len(lengths) - self._cuts[-2] < 2:
            del self._cuts[-2]  # A batch of one would have no negatives.
        self._epoch = lru_cache(maxsize=2)(self._shuffle)

    def __len__(self) -> int:
        return len(self._cuts) - 1

    def __call__(self, number: int) -> TrainingBatch:
        epoch, place = divmod(number, len(self))
        random = np.random.default_rng([self._seed, 1, number])
        return self._collate(self._epoch(epoch)[place], random)

    def _shuffle(self, epoch: int) -> list[Longs]:
        random = np.random.default_rng([self._seed, 0, epoch])
        jitter = random.uniform(1, 1 + _JITTER, len(self._lengths))
        groups = np.split(np.argsort(-self._lengths * jitter), self._cuts[1:-1])
        return [groups[place] for place in random.permutation(len(groups))]


def example_sampler(
    lengths: Sequence[int], budget: int, seed: int, arrays: Callable[[list[int]], Sequence[Array]]
) -> BucketSampler:
    """For examples that are the same in each epoch. `arrays` is given a batch's numbers."""
    sizes = np.array(lengths)

    def collate(numbers: Longs, _: Random) -> TrainingBatch:
        return TrainingBatch.of(sizes[numbers].sum(), *arrays(numbers.tolist()))

    return BucketSampler(sizes, budget, seed, collate)


def prefetched(
    batch: Callable[[int], TrainingBatch], first: int, stride: int, pin: bool
) -> Iterator[TrainingBatch]:
    """Each batch is made, and pinned for the copy to a GPU, while the one before it runs."""

    def make(number: int) -> TrainingBatch:
        made = batch(number)
        return made._replace(inputs=tuple(t.pin_memory() for t in made.inputs)) if pin else made

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(make, first)
        for number in count(first + stride, stride):
            ready, coming = coming, pool.submit(make, number)
            yield ready.result()
