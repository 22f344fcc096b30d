"""Attention, the Transformer block, its masks and its positions (Vaswani et al., 2017)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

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

_LOCAL_QUERIES = 128  # Local attention takes this many at a time.


class Biases(NamedTuple):
    """Which of a block's layers have them."""

    attention: bool = True
    feed_forward: bool = True
    norm: bool = True


_ALL_BIASES = Biases()


def causal_mask(length: int, past: int, device: torch.device) -> Tensor:
    """(query, key): each of the new positions sees the `past` ones, and the new ones up to it."""
    return torch.ones(length, past + length, dtype=torch.bool, device=device).tril(past)


def visible_keys(mask: Tensor | None) -> Tensor | None:
    """From (batch, key) or (batch, query, key), to broadcast over the heads."""
    return None if mask is None else mask[:, None] if mask.ndim == 3 else mask[:, None, None]


def sinusoids(first: int, length: int, width: int, device: torch.device) -> Tensor:
    """Positions as waves of 2π to 10,000 · 2π tokens: (length, width)."""
    places = torch.arange(first, first + length, device=device)[:, None]
    angles = places * 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


def rotate(heads: Tensor, theta: float) -> Tensor:
    """Rotary positions (Su et al., 2021), for (..., length, head).

    Coordinates i and i + head / 2 are a point in a plane, which turns by a fixed angle for each
    token. So the product of a query and a key depends only on their distance.
    """
    length, size = heads.shape[-2:]
    speeds = 1 / theta ** (torch.arange(0, size, 2, device=heads.device) / size)
    angles = torch.arange(length, device=heads.device)[:, None] * speeds  # always in fp32
    cos, sin, (x, y) = angles.cos(), angles.sin(), heads.chunk(2, -1)
    return torch.cat([x * cos - y * sin, y * cos + x * sin], -1).to(heads.dtype)


class Attention(nn.Module):
    """Multi-head attention of a text to itself, or to a `source`.

    An encoder's may have rotary positions with the base `theta`. With a `window` it is local: a
    token sees only that many others on each side.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        dropout: float,
        bias: bool = True,
        theta: float | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.theta, self.window = theta, window
        self.query_key_value = nn.Linear(width, 3 * width, bias)
        self.output = nn.Linear(width, width, bias)

    def forward(
        self,
        states: Tensor,
        visible: Tensor | None,
        source: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """`visible` broadcasts to (batch, heads, query, key); None hides nothing."""
        query, key, value = self._heads(states, source, cache)
        if self.window is None:
            mixed = self._mix(query, key, value, visible)
        else:
            mixed = self._mix_locally(query, key, value, visible, self.window)
        return self.output(mixed.transpose(1, 2).flatten(2))  # (batch, length, width)

    def weights(self, states: Tensor, visible: Tensor, source: Tensor | None = None) -> Tensor:
        """Where each position looks: (batch, heads, query, key)."""
        query, key, _ = self._heads(states, source, None)
        if self.window is not None:
            places = torch.arange(states.shape[1], device=states.device)
            visible = _local_mask(places, places, self.window, visible)
        return _weights(query, key, visible)

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None) -> Tensor:
        if self.training and not self.dropout and query.is_cpu and query.dtype == torch.bfloat16:
            # The fused kernel's backward pass is four times slower here.
            return _weights(query, key, visible) @ value
        return functional.scaled_dot_product_attention(
            query, key, value, visible, dropout_p=self.dropout if self.training else 0.0
        )

    def _mix_locally(
        self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, window: int
    ) -> Tensor:
        """A run of queries meets only the keys near it, so time and memory are linear in length."""
        length = query.shape[2]
        places = torch.arange(length, device=query.device)
        if torch.compiler.is_exporting():  # An exported loop would fix the length.
            return self._mix(query, key, value, _local_mask(places, places, window, visible))
        runs = []
        for start in range(0, length, _LOCAL_QUERIES):
            rows = slice(start, start + _LOCAL_QUERIES)
            near = slice(max(start - window, 0), rows.stop + window)
            part = None if visible is None else visible.expand(-1, -1, length, -1)[:, :, rows, near]
            mask = _local_mask(places[rows], places[near], window, part)
            runs.append(self._mix(query[:, :, rows], key[:, :, near], value[:, :, near], mask))
        return torch.cat(runs, 2)

    def _heads(self, states: Tensor, source: Tensor | None, cache: Cache | None) -> list[Tensor]:
        """Queries, keys and values, each (batch, heads, length, head)."""
        if source is None:
            parts = self._from_itself(states, cache)
        else:
            parts = self._from_source(states, source, {} if cache is None else cache)
        query, key, value = (
            torch.unflatten(part, -1, (self.heads, -1)).transpose(1, 2) for part in parts
        )
        if self.theta is None:
            return [query, key, value]
        return [rotate(query, self.theta), rotate(key, self.theta), value]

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


def _local_mask(queries: Tensor, keys: Tensor, window: int, visible: Tensor | None) -> Tensor:
    """From their places. Padding sees itself, since a softmax over nothing is NaN."""
    distances = (queries[:, None] - keys).abs()
    is_near = distances <= window
    return is_near if visible is None else is_near & visible | (distances == 0)


def _weights(query: Tensor, key: Tensor, visible: Tensor | None) -> Tensor:
    scores = query @ key.mT / query.shape[-1] ** 0.5
    return (scores if visible is None else scores.masked_fill(~visible, -torch.inf)).softmax(-1)


class Block(nn.Module):
    """Attention, in a translator's decoder also to the source, and then a feed-forward layer.

    Each is added to its input. BERT normalises the sum; GPT-2 normalises first, which is stabler.
    A `gated` feed-forward layer expands to two halves, and multiplies the first one's activation
    by the second. `theta` and `window` are those of `Attention`.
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
        gated: bool = False,
        biases: Biases = _ALL_BIASES,
        theta: float | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__()
        self.norm_first, self.gated = norm_first, gated
        # BERT applies dropout to the attention weights. That is slow, and later models omit it.
        attention_dropout = 0.0 if norm_first else dropout
        self.attention = Attention(width, heads, attention_dropout, biases.attention, theta, window)
        self.attention_norm = nn.LayerNorm(width, epsilon, bias=biases.norm)
        if has_source:
            self.source_attention = Attention(width, heads, attention_dropout)
            self.source_norm = nn.LayerNorm(width, epsilon)
        self.expand = nn.Linear(width, 2 * hidden if gated else hidden, biases.feed_forward)
        self.activation = ACTIVATIONS[activation]()
        self.contract = nn.Linear(hidden, width, biases.feed_forward)
        self.output_norm = nn.LayerNorm(width, epsilon, bias=biases.norm)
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
        if not self.gated:
            return self.contract(self.activation(self.expand(states)))
        inputs, gates = self.expand(states).chunk(2, -1)
        return self.contract(self.activation(inputs) * gates)


def output_weights(blocks: nn.ModuleList) -> list[Tensor]:
    """The matrices through which blocks add to their input."""
    names = "attention.output.weight", "contract.weight"
    return [block.get_parameter(name) for block in blocks for name in names]


def cached_length(block: nn.Module, cache: Cache | None) -> int:
    """How many positions a `Block` has read so far."""
    return cache[block.attention].shape[1] if cache and block.attention in cache else 0
