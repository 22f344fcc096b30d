"""Stacked, bidirectional RNNs (Elman, 1990), LSTMs and GRUs, which ignore padding."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

RNNS: dict[str, type[nn.RNN | nn.LSTM | nn.GRU]] = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


@contextmanager
def fused_rnn() -> Iterator[None]:
    """cuDNN's autocast would choose fp16, and it and oneDNN warn when they take a slower path."""
    with torch.autocast("cuda", enabled=False), warnings.catch_warnings(action="ignore"):
        yield


def flipped(states: Tensor, mask: Tensor) -> Tensor:
    """Each row's words from last to first, with its padding still on the right."""
    places = torch.arange(states.shape[1], device=states.device)
    sources = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
    return states.take_along_dim(sources[..., None], 1)


def last_of(states: Tensor, mask: Tensor) -> Tensor:
    """Each row's state at its own last word: (batch, width)."""
    return states.take_along_dim(mask.sum(1)[:, None, None] - 1, 1)[:, 0]


def max_of(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(~mask[..., None], -torch.inf).amax(1)


def mean_of(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class Recurrent(nn.Module):
    """A layer reads both directions of the one below. Each direction has half of `width`.

    The leftward one reads flipped rows, since packed sequences forgo the CPU's fused kernel.
    """

    def __init__(
        self, cell: str, inputs: int, width: int, layers: int, bidirectional: bool, dropout: float
    ) -> None:
        super().__init__()
        self.leftward_width = width // 2 * bidirectional

        def stack(size: int) -> nn.ModuleList:
            read_widths = [inputs, *[width] * (layers - 1)] if size else []
            return nn.ModuleList(RNNS[cell](read, size, batch_first=True) for read in read_widths)

        self.rightward = stack(width - self.leftward_width)
        self.leftward = stack(self.leftward_width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        for layer, rightward in enumerate(self.rightward):
            inputs = (self.dropout(states) if layer else states).float()
            with fused_rnn():
                states = rightward(inputs)[0]
                if self.leftward:
                    behind = self.leftward[layer](flipped(inputs, mask))[0]
                    states = torch.cat([states, flipped(behind, mask)], -1)
        return states  # (batch, length, width)

    def summary(self, states: Tensor, mask: Tensor) -> Tensor:
        """Each direction's state once it has read the whole text."""
        split = states.shape[-1] - self.leftward_width
        return torch.cat([last_of(states[..., :split], mask), states[:, 0, split:]], -1)
