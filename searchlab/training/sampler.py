"""A batch is a function of the seed and its number, so a run can resume at any step."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from searchlab.arrays import Array, Longs

Random = np.random.Generator

# So that examples of nearly the same length meet other ones in each epoch.
_JITTER = 0.1


class Batch(NamedTuple):
    inputs: tuple[Tensor, ...]  # the arguments of an objective
    tokens: int

    @classmethod
    def of(cls, tokens: int, *arrays: Array) -> "Batch":
        return cls(
            tuple(torch.from_numpy(np.ascontiguousarray(own)) for own in arrays), int(tokens)
        )

    def on(self, device: torch.device) -> tuple[Tensor, ...]:
        return tuple(tensor.to(device, non_blocking=True) for tensor in self.inputs)


class Buckets:
    """Examples of like length, about `budget` tokens to a batch, in a new order each epoch."""

    def __init__(self, examples: Longs, lengths: Array, budget: int, seed: int) -> None:
        self._examples, self._lengths, self._seed = examples, np.maximum(lengths, 1), seed
        longest_first = -np.sort(-self._lengths)
        self._cuts = [0]
        while self._cuts[-1] < len(examples):
            self._cuts.append(self._cuts[-1] + max(budget // int(longest_first[self._cuts[-1]]), 2))
        if len(self._cuts) > 2 and len(examples) - self._cuts[-2] < 2:
            del self._cuts[-2]  # A lone example has nothing to be told from.
        self._epoch = lru_cache(maxsize=2)(self._shuffle)

    def __len__(self) -> int:
        return len(self._cuts) - 1

    def batches(self, make: Callable[[Longs, Random], Batch]) -> Callable[[int], Batch]:
        def batch(number: int) -> Batch:
            epoch, place = divmod(number, len(self))
            return make(self._epoch(epoch)[place], np.random.default_rng([self._seed, 1, number]))

        return batch

    def _shuffle(self, epoch: int) -> list[Longs]:
        random = np.random.default_rng([self._seed, 0, epoch])
        jitter = random.uniform(1, 1 + _JITTER, len(self._lengths))
        groups = np.split(self._examples[np.argsort(-self._lengths * jitter)], self._cuts[1:-1])
        return [groups[place] for place in random.permutation(len(groups))]


def prefetched(
    batch: Callable[[int], Batch], first: int, stride: int, pin: bool
) -> Iterator[Batch]:
    """Each batch is made, and pinned for the copy to a GPU, while the one before it runs."""

    def make(number: int) -> Batch:
        made = batch(number)
        return made._replace(inputs=tuple(own.pin_memory() for own in made.inputs)) if pin else made

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(make, first)
        for number in count(first + stride, stride):
            ready, coming = coming, pool.submit(make, number)
            yield ready.result()
