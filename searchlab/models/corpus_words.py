"""What adapting adds to a model: vectors for the words of one corpus, beside the network's own."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class CorpusWords(nn.Module):
    """A cosine is then `share` of that between two bags of words, and the rest of the network's."""

    rows: Tensor
    vectors: Tensor

    def __init__(self, rows: Tensor, vectors: Tensor, share: float) -> None:
        """`rows` has each token's row of `vectors`, whose lengths are the words' weights."""
        super().__init__()
        self.share = share
        self.register_buffer("rows", rows)
        self.register_buffer("vectors", vectors)

    def forward(self, unit_vectors: Tensor, tokens: Tensor, counted: Tensor) -> Tensor:
        sums = (functional.embedding(self.rows[tokens], self.vectors) * counted[..., None]).sum(1)
        bags = functional.normalize(sums, dim=-1)
        joined = torch.cat([(1 - self.share) ** 0.5 * unit_vectors, self.share**0.5 * bags], -1)
        return functional.normalize(joined, dim=-1)  # A text may have none of the corpus's words.
