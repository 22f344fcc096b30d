"""A language model's data: one long stream of tokens, cut anew in each epoch."""

import math
from functools import lru_cache

import numpy as np
from torch import nn

from searchlab.arrays import Ints, Longs
from searchlab.errors import SearchlabError
from searchlab.training.context import TrainingContext
from searchlab.training.data.samplers import TrainingBatch
from searchlab.training.hyperparameters import EpochOptions
from searchlab.training.stage import Stage, mean_loss

_MAX_VALIDATION_TOKENS = 40_000
_MIN_TOKENS = 8


class StreamSampler:
    """Rows of `length` + 1 tokens, so that each of `length` has the next one to predict."""

    def __init__(self, tokens: Ints, length: int, budget: int, seed: int) -> None:
        self._tokens, self._seed = tokens, seed
        self._length = min(length, len(tokens) - 1)
        self._count = (len(tokens) - 1) // self._length
        self._rows = min(max(budget // self._length, 1), self._count)
        self._epoch = lru_cache(maxsize=2)(self._starts)

    def __len__(self) -> int:
        return self._count // self._rows

    def __call__(self, number: int) -> TrainingBatch:
        epoch, place = divmod(number, len(self))
        starts = self._epoch(epoch)[place * self._rows : (place + 1) * self._rows]
        rows = self._tokens.take(starts[:, None] + np.arange(self._length + 1), mode="wrap")
        return TrainingBatch.of(self._rows * self._length, rows.astype(np.int64))

    def _starts(self, epoch: int) -> Longs:
        random = np.random.default_rng([self._seed, 0, epoch])
        return random.permutation(self._count) * self._length + random.integers(self._length)


def stream_stage(
    context: TrainingContext,
    options: EpochOptions,
    objective: nn.Module,
    tokens: Ints,
    dev: Ints | None,
    length: int,
) -> Stage:
    """With no `dev`, the last twentieth of the stream is kept aside."""
    if min(len(tokens), len(tokens if dev is None else dev)) < _MIN_TOKENS:
        raise SearchlabError(f"The data has fewer than {_MIN_TOKENS} tokens; give more text.")
    if dev is None:
        cut = len(tokens) - min(max(len(tokens) // 20, 2), _MAX_VALIDATION_TOKENS)
        tokens, dev = tokens[:cut], tokens[cut:]
    training, validation = (
        StreamSampler(np.asarray(part), length, options.batch_tokens, context.request.seed)
        for part in (tokens, dev[:_MAX_VALIDATION_TOKENS])
    )
    loss = mean_loss(objective, validation)
    return Stage(
        "language modelling",
        objective,
        training,
        lambda: math.exp(min(loss(), 700)),
        max_steps=options.max_steps(len(training)),
        measure="validation perplexity of a token",
    )
