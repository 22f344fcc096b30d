"""A language model's data: one long stream of tokens, cut anew in each epoch."""

import math
from functools import lru_cache

import numpy as np
from torch import nn

from searchlab.arrays import Ints, Longs
from searchlab.errors import SearchlabError
from searchlab.training.sampler import Batch
from searchlab.training.session import Session
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import InEpochs

_MOST_ASIDE = 40_000
_LEAST_TOKENS = 8


class Pieces:
    """Rows of `length` + 1 tokens, so that each of `length` has the next one to predict."""

    def __init__(self, tokens: Ints, length: int, budget: int, seed: int) -> None:
        self._tokens, self._seed = tokens, seed
        self._length = min(length, len(tokens) - 1)
        self._count = (len(tokens) - 1) // self._length
        self._rows = min(max(budget // self._length, 1), self._count)
        self._epoch = lru_cache(maxsize=2)(self._starts)

    def __len__(self) -> int:
        return self._count // self._rows

    def batch(self, number: int) -> Batch:
        epoch, place = divmod(number, len(self))
        starts = self._epoch(epoch)[place * self._rows : (place + 1) * self._rows]
        rows = self._tokens.take(starts[:, None] + np.arange(self._length + 1), mode="wrap")
        return Batch.of(self._rows * self._length, rows.astype(np.int64))

    def _starts(self, epoch: int) -> Longs:
        random = np.random.default_rng([self._seed, 0, epoch])
        return random.permutation(self._count) * self._length + random.integers(self._length)


def stream_stage(
    session: Session,
    options: InEpochs,
    objective: nn.Module,
    tokens: Ints,
    dev: Ints | None,
    length: int,
) -> Stage:
    """With no `dev`, the last twentieth of the stream is kept aside."""
    if min(len(tokens), len(tokens if dev is None else dev)) < _LEAST_TOKENS:
        raise SearchlabError(f"The data has fewer than {_LEAST_TOKENS} tokens; give more text.")
    if dev is None:
        cut = len(tokens) - min(max(len(tokens) // 20, 2), _MOST_ASIDE)
        tokens, dev = tokens[:cut], tokens[cut:]
    trained, held = (
        Pieces(np.asarray(own), length, options.batch_tokens, session.job.seed)
        for own in (tokens, dev[:_MOST_ASIDE])
    )
    loss = mean_loss(objective, held.batch, len(held))
    return Stage(
        "language modelling",
        objective,
        trained.batch,
        lambda: math.exp(min(loss(), 700)),
        most_steps=options.most_steps(len(trained)),
        measure="validation perplexity of a token",
    )
