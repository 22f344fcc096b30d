"""The contrastive objective: a query must pick its passage from among many."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.arrays import Array
from searchlab.encoders.passages import pad
from searchlab.encoders.token_batches import batch_by_tokens
from searchlab.training.pairs import Validation

_EMBEDDING_TOKENS = 4096
_BANK_GROUP = 128


class Contrast(nn.Module):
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
    ) -> Tensor:
        """`ignored` is (queries, passages): neither the answer nor a true negative."""
        vectors = self.embedder(queries, query_mask)
        keys = (
            self.bank[: ignored.shape[1]]
            if passages is None
            else self.embedder(passages, passage_mask)
        )
        with torch.autocast(
            queries.device.type, enabled=False
        ):  # bf16 would round cosines coarsely.
            cosines = vectors.float() @ keys.float().T
        return functional.cross_entropy(
            cosines.masked_fill(ignored, -torch.inf) / self.temperature, answers
        )

    def fill_bank(self, inputs: Iterator[Array], least: int, seconds: float) -> None:
        """Once it has the first `least`, it stops when the time is up."""
        deadline, count = time.monotonic() + seconds, 0
        while count < least or time.monotonic() < deadline:
            if not (group := [own for _, own in zip(range(_BANK_GROUP), inputs, strict=False)]):
                break
            self.bank[count : count + len(group)] = embed_all(self.embedder, group)
            count += len(group)
        self.filled.fill_(count)


def embed_all(embedder: nn.Module, inputs: Sequence[Array]) -> Tensor:
    device = next(embedder.parameters()).device
    batches = list(batch_by_tokens(np.array([len(own) for own in inputs]), _EMBEDDING_TOKENS))
    padded = (pad([inputs[row] for row in rows]) for rows in batches)
    vectors = [embedder(*(torch.from_numpy(own).to(device) for own in pair)) for pair in padded]
    return torch.cat(vectors).float()[np.argsort(np.concatenate(batches))]


def reciprocal_rank(embedder: nn.Module, validation: Validation) -> float:
    """The mean over the queries, of the best of each one's answers."""
    right, wrong = _cosines(embedder, validation)
    ranks = 1 + (wrong >= right[:, None]).sum(1)
    return float((1 / ranks).mean()) if right.isfinite().all() else math.nan


def held_out_loss(embedder: nn.Module, validation: Validation, temperature: float) -> float:
    right, wrong = _cosines(embedder, validation)
    return float(-(torch.column_stack([right, wrong]) / temperature).log_softmax(1)[:, 0].mean())


def _cosines(embedder: nn.Module, validation: Validation) -> tuple[Tensor, Tensor]:
    """With each query's best answer, and with each passage that is none."""
    queries, passages = (embed_all(embedder, own).cpu().double() for own in validation[:2])
    cosines = queries @ passages.T
    places = np.arange(len(passages))
    is_answer = torch.from_numpy(np.stack([np.isin(places, own) for own in validation.answers]))
    right = cosines.masked_fill(~is_answer, -torch.inf).amax(1)
    return right, cosines.masked_fill(is_answer, -torch.inf)
