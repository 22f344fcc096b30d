"""Attention, the Transformer block, its masks and its positions (Vaswani et al., 2017)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    "gelu_new": partial(nn.GELU, approximate="tanh"),
    "gelu_pytorch_tanh": partial(nn.GELU, approximate="tanh"),
    "relu": nn.ReLU,
    "silu": nn.SiLU,
}

# Decoders keep their state between steps in a dict of tensors with one row for each text, so beam
# search can reorder any of them.
Cache = dict[object, Tensor]


def causal_mask(length: int, past: int, device: torch.device) -> Tensor:
    """(query, key): each of the new positions sees the `past` ones, and the new ones up to it."""
    return torch.ones(length, past + length, dtype=torch.bool, device=device).tril(past)


def sinusoids(first: int, length: int, width: int, device: torch.device) -> Tensor:
    """Positions as waves of 2π to 10,000 · 2π tokens: (length, width)."""
    places = torch.arange(first, first + length, device=device)[:, None]
    angles = places * 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


class Attention(nn.Module):
    """Multi-head attention of a text to itself, or to a `source`."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(
        self,
        states: Tensor,
        visible: Tensor | None,
        source: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """`visible` broadcasts to (batch, heads, query, key); None hides nothing."""
        query, key, value = self._heads(states, source, cache)
        if self.training and not self.dropout and query.is_cpu and query.dtype == torch.bfloat16:
            # The fused kernel's backward pass is four times slower here.
            mixed = _weights(query, key, visible) @ value
        else:
            mixed = functional.scaled_dot_product_attention(
                query, key, value, visible, dropout_p=self.dropout if self.training else 0.0
            )
        return self.output(mixed.transpose(1, 2).flatten(2))  # (batch, length, width)

    def weights(self, states: Tensor, visible: Tensor, source: Tensor | None = None) -> Tensor:
        """Where each position looks: (batch, heads, query, key)."""
        query, key, _ = self._heads(states, source, None)
        return _weights(query, key, visible)

    def _heads(self, states: Tensor, source: Tensor | None, cache: Cache | None) -> list[Tensor]:
        """Queries, keys and values, each (batch, heads, length, head)."""
        if source is None:
            parts = self._from_itself(states, cache)
        else:
            parts = self._from_source(states, source, {} if cache is None else cache)
        return [torch.unflatten(part, -1, (self.heads, -1)).transpose(1, 2) for part in parts]

    def _from_itself(self, states: Tensor, cache: Cache | None) -> tuple[Tensor, ...]:
        """One matrix product yields all three. A cache adds the earlier keys and values."""
        query, key, value = self.query_key_value(states).chunk(3, dim=-1)
        if cache is not None:
            new = torch.cat([key, value], -1)
            cache[self] = torch.cat([cache[self], new], 1) if self in cache else new
            key, value = cache[self].chunk(2, -1)
        return query, key, value

    def _from_source(self, states: Tensor, source: Tensor, cache: Cache) -> tuple[Tensor, ...]:
        """The source's keys and values are the same at every step."""
        sizes = [states.shape[-1], 2 * states.shape[-1]]
        weights = self.query_key_value.weight.split_with_sizes(sizes)
        biases = self.query_key_value.bias.split_with_sizes(sizes)
        if self not in cache:
            cache[self] = functional.linear(source, weights[1], biases[1])
        return functional.linear(states, weights[0], biases[0]), *cache[self].chunk(2, -1)


def _weights(query: Tensor, key: Tensor, visible: Tensor | None) -> Tensor:
    scores = query @ key.mT / query.shape[-1] ** 0.5
    return (scores if visible is None else scores.masked_fill(~visible, -torch.inf)).softmax(-1)


class Block(nn.Module):
    """Attention, in a translator's decoder also to the source, and then a feed-forward layer.

    Each is added to its input. BERT normalises the sum; GPT-2 normalises first, which is stabler.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        hidden: int,
        activation: str,
        epsilon: float,
        dropout: float,
        *,
        norm_first: bool = False,
        has_source: bool = False,
    ) -> None:
        super().__init__()
        self.norm_first = norm_first
        # BERT applies dropout to the attention weights. That is slow, and later models omit it.
        self.attention = Attention(width, heads, 0.0 if norm_first else dropout)
        self.attention_norm = nn.LayerNorm(width, epsilon)
        if has_source:
            self.source_attention = Attention(width, heads, self.attention.dropout)
            self.source_norm = nn.LayerNorm(width, epsilon)
        self.expand = nn.Linear(width, hidden)
        self.activation = ACTIVATIONS[activation]()
        self.contract = nn.Linear(hidden, width)
        self.output_norm = nn.LayerNorm(width, epsilon)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        states: Tensor,
        visible: Tensor | None,
        source: Tensor | None = None,
        source_visible: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        states = self._add(states, self.attention_norm, self.attention, visible, None, cache)
        if source is not None:
            reading = source_visible, source, cache
            states = self._add(states, self.source_norm, self.source_attention, *reading)
        return self._add(states, self.output_norm, self._feed_forward)

    def _add(
        self, states: Tensor, norm: nn.Module, layer: Callable[..., Tensor], *others: object
    ) -> Tensor:
        update = self.dropout(layer(norm(states) if self.norm_first else states, *others))
        return states + update if self.norm_first else norm(states + update)

    def _feed_forward(self, states: Tensor) -> Tensor:
        return self.contract(self.activation(self.expand(states)))


def cached_length(block: nn.Module, cache: Cache | None) -> int:
    """How many positions a `Block` has read so far."""
    return cache[block.attention].shape[1] if cache and block.attention in cache else 0
