"""Attention and the Transformer block (Vaswani et al., 2017)."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    "gelu_new": partial(nn.GELU, approximate="tanh"),
    "gelu_pytorch_tanh": partial(nn.GELU, approximate="tanh"),
    "relu": nn.ReLU,
    "silu": nn.SiLU,
}


class Attention(nn.Module):
    """Multi-head self-attention. One matrix product yields queries, keys and values."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        """`visible` broadcasts to (batch, heads, query, key); None hides nothing."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (batch, heads, length, head)
            for part in self.query_key_value(states).chunk(3, dim=-1)
        )
        mixed = functional.scaled_dot_product_attention(
            query, key, value, visible, dropout_p=self.dropout if self.training else 0.0
        )
        attended: Tensor = self.output(mixed.transpose(1, 2).flatten(2))  # (batch, length, width)
        return attended


class Block(nn.Module):
    """Attention, then a feed-forward layer; each is added to its input and normalised."""

    def __init__(
        self, width: int, heads: int, hidden: int, activation: str, epsilon: float, dropout: float
    ) -> None:
        super().__init__()
        self.attention = Attention(width, heads, dropout)
        self.attention_norm = nn.LayerNorm(width, epsilon)
        self.expand = nn.Linear(width, hidden)
        self.activation = ACTIVATIONS[activation]()
        self.contract = nn.Linear(hidden, width)
        self.output_norm = nn.LayerNorm(width, epsilon)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        states = self.attention_norm(states + self.dropout(self.attention(states, visible)))
        update = self.contract(self.activation(self.expand(states)))
        transformed: Tensor = self.output_norm(states + self.dropout(update))
        return transformed
