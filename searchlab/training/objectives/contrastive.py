"""The contrastive objective: a query must pick its passage from among many."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.arrays import Array, Longs
from searchlab.encoders.passages import pad
from searchlab.encoders.token_batches import batch_by_tokens

_EMBEDDING_TOKENS = 4096
_BANK_GROUP = 128
_NEIGHBOUR_WEIGHT, _NEIGHBOUR_TEMPERATURE = 2, 0.25


class ContrastiveLoss(nn.Module):
    """The passages are those of the batch, or a bank of vectors that was made beforehand.

    A bank costs nothing in a step, so all the time goes to short queries, and every query meets
    thousands of negatives.
    """

    bank: Tensor
    filled: Tensor

    def __init__(
        self, embedder: nn.Module, temperature: float, bank: tuple[int, int] = (0, 0)
    ) -> None:
        super().__init__()
        self.embedder = embedder
        self.temperature = temperature
        self.register_buffer("bank", torch.zeros(bank))
        self.register_buffer("filled", torch.tensor(0))

    def forward(
        self,
        queries: Tensor,
        query_mask: Tensor,
        answers: Tensor,
        ignored: Tensor,
        passages: Tensor | None = None,
        passage_mask: Tensor | None = None,
        neighbours: Tensor | None = None,
    ) -> Tensor:
        """`ignored` is (queries, passages): neither the answer nor a true negative.

        `neighbours` has that shape too, and says which passages should come after the answer.
        """
        vectors = self.embedder(queries, query_mask)
        if passages is None:
            keys = self.bank[: ignored.shape[1]]
        else:
            keys = self.embedder(passages, passage_mask)
        # bf16 is too coarse for cosines.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            cosines = vectors.float() @ keys.float().T
        loss = functional.cross_entropy(
            cosines.masked_fill(ignored, -torch.inf) / self.temperature, answers
        )
        if neighbours is None:
            return loss
        # The mask is finite, since a row may have no neighbour.
        others = cosines.masked_fill(ignored.scatter(1, answers[:, None], True), -100)
        next_best = functional.cross_entropy(others / _NEIGHBOUR_TEMPERATURE, neighbours)
        return loss + _NEIGHBOUR_WEIGHT * next_best

    def fill_bank(self, inputs: Iterator[Array], least: int, seconds: float) -> None:
        """Embed at least `least` of the inputs, and more of them until the time is up."""
        deadline, count = time.monotonic() + seconds, 0
        while count < least or time.monotonic() < deadline:
            if not (group := list(islice(inputs, _BANK_GROUP))):
                break
            self.bank[count : count + len(group)] = embed_all(self.embedder, group)
            count += len(group)
        self.filled.fill_(count)


def embed_all(embedder: nn.Module, inputs: Sequence[Array]) -> Tensor:
    device = next(embedder.parameters()).device
    batches = list(batch_by_tokens(np.array(list(map(len, inputs))), _EMBEDDING_TOKENS))
    padded = (pad([inputs[row] for row in rows]) for rows in batches)
    vectors = [embedder(*(torch.from_numpy(part).to(device) for part in pair)) for pair in padded]
    return torch.cat(vectors).float()[np.argsort(np.concatenate(batches))]


class ValidationSet(NamedTuple):
    queries: list[Array]
    passages: list[Array]
    answers: list[Longs]  # for each query, places among the passages

    def reciprocal_rank(self, embedder: nn.Module) -> float:
        """The mean, over the queries, of the reciprocal rank of each one's best answer."""
        right, wrong = self._cosines(embedder)
        ranks = 1 + (wrong >= right[:, None]).sum(1)
        return float((1 / ranks).mean()) if right.isfinite().all() else math.nan

    def loss(self, embedder: nn.Module, temperature: float) -> float:
        logits = torch.column_stack(self._cosines(embedder)) / temperature
        return float(-logits.log_softmax(1)[:, 0].mean())

    def _cosines(self, embedder: nn.Module) -> tuple[Tensor, Tensor]:
        """Each query's cosine with its best answer, and with each passage that is no answer."""
        queries, passages = (embed_all(embedder, part).cpu().double() for part in self[:2])
        cosines = queries @ passages.T
        places = np.arange(len(passages))
        is_answer = torch.from_numpy(np.stack([np.isin(places, right) for right in self.answers]))
        right = cosines.masked_fill(~is_answer, -torch.inf).amax(1)
        return right, cosines.masked_fill(is_answer, -torch.inf)
