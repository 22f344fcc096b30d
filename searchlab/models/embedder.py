"""One unit vector for a text: a contextual encoder, pooled (Reimers and Gurevych, 2019)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.network import Network

# Low enough to leave a word or a layer out, but with a finite logarithm, as gradients need.
_LEAST_WEIGHT, _LEAST_SHARE = 1e-12, 1e-30


def _weighted_sum(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(1)


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return _weighted_sum(states, weights) / weights.sum(1)


def _places(counted: Tensor) -> Tensor:
    return torch.arange(1, counted.shape[1] + 1, device=counted.device)[:, None] * counted


# States are (batch, length, width). `counted` is (batch, length, 1): 1 on the tokens to pool.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": _weighted_mean,
    "cls": lambda states, counted: _weighted_sum(states, counted * (counted.cumsum(1) == 1)),
    "max": lambda states, counted: states.masked_fill(counted == 0, -torch.inf).amax(1),
    "mean_sqrt_len_tokens": lambda states, counted: (
        _weighted_sum(states, counted) / counted.sum(1).sqrt()
    ),
    "weightedmean": lambda states, counted: _weighted_mean(states, _places(counted)),
    "lasttoken": lambda states, counted: _weighted_sum(
        states, counted * (counted.cumsum(1) == counted.sum(1, keepdim=True))
    ),
}


class ScalarMix(nn.Module):
    """A learned mix of layers (Peters et al., 2018): gamma times their softmax-weighted sum."""

    def __init__(self, shares: Sequence[float]) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.tensor(shares).float().clamp(min=_LEAST_SHARE).log())
        self.gamma = nn.Parameter(torch.ones(()))

    def forward(self, layers: Sequence[Tensor]) -> Tensor:
        shares = self.gamma * self.scores.softmax(0)
        mixed = shares[0] * layers[0].float()
        for place, layer in enumerate(layers[1:], 1):
            mixed = mixed + shares[place] * layer.float()
        return mixed


class UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, dim=-1)


class Projection(nn.Module):
    """sentence-transformers' Dense module. With `residual`, it adds its input to its output."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool, activation: nn.Module, residual: bool
    ) -> None:
        super().__init__()
        self.linear, self.activation = nn.Linear(inputs, outputs, bias), activation
        self.residual: nn.Module | None = None
        if residual:
            self.residual = (
                nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, False)
            )

    def forward(self, vectors: Tensor) -> Tensor:
        outputs = self.activation(self.linear(vectors))
        return outputs if self.residual is None else outputs + self.residual(vectors)


class Truncation(nn.Module):
    """A Matryoshka model is trained so that its first dimensions can stand alone."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.dimensions = dimensions

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors[:, : self.dimensions]


class CorpusWords(nn.Module):
    """Word vectors from one corpus, which adapting a model sets beside the network's vector.

    A cosine is then `share` times that of two bags of words, plus the rest times the network's.
    """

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


class Embedder(nn.Module):
    def __init__(
        self,
        encoder: Network,
        poolings: Sequence[str] = ("mean",),
        head: Sequence[nn.Module] = (),
        unpooled: int = 0,
        mix: ScalarMix | None = None,
        token_weights: Tensor | None = None,
    ) -> None:
        """Several poolings are concatenated. The first `unpooled` tokens are context only.

        With no `mix`, the last layer is pooled. `token_weights` weigh a mean, as IDF does.
        """
        super().__init__()
        self.encoder = encoder
        self.poolings = poolings
        self.head = nn.Sequential(*head, UnitLength())
        self.unpooled = unpooled
        self.mix = mix
        self.corpus_words: CorpusWords | None = None
        self.log_weights = None
        if token_weights is not None:
            self.log_weights = nn.Parameter(token_weights.clamp(min=_LEAST_WEIGHT).log())

    def states(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """In fp32, which sums over many tokens need."""
        mix, encoder = self.mix, self.encoder
        states = mix(encoder.layers(tokens, mask)) if mix else encoder(tokens, mask)
        return states.float()

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        states = self.states(tokens, mask)
        # The row that spells a word starts with the word's number.
        numbers = tokens[..., 0] if tokens.ndim == 3 else tokens
        is_counted = torch.arange(tokens.shape[1], device=tokens.device) >= self.unpooled
        counted = (is_counted.expand_as(numbers) if mask is None else is_counted & mask).float()
        if self.log_weights is not None:
            log_weights = functional.embedding(numbers, self.log_weights[:, None])[..., 0]
            counted = counted * log_weights.exp()
        pooled = [POOLINGS[name](states, counted[..., None]) for name in self.poolings]
        vectors = self.head(torch.cat(pooled, dim=-1))  # (batch, dimensions)
        if self.corpus_words is not None:
            vectors = self.corpus_words(vectors, numbers, counted > 0)
        return vectors
