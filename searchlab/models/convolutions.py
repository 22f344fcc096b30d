"""Convolutions over words. Padding is zeroed before each, so it looks like the end of the text."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.recurrent import max_of, mean_of
from searchlab.models.transformer import sinusoids


class PhraseFilters(nn.Module):
    """Kim, 2014: filters of three, four and five words, and each one's best match in the text."""

    SIZES = 3, 4, 5

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.width = filters * len(self.SIZES)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, filters, size, padding=size - 1) for size in self.SIZES
        )

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        words = (words * mask[..., None]).mT  # (batch, inputs, length)
        best = []
        for size, convolve in zip(self.SIZES, self.convolutions, strict=True):
            has_a_word = functional.pad(mask, (size - 1, 0), value=True)
            best.append(max_of(convolve(words).mT, has_a_word))
        return torch.cat(best, -1).relu()  # (batch, width)


class GatedConvolutions(nn.Module):
    """An encoder in which each layer sees one word further on each side (Gehring et al., 2017)."""

    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.entry = nn.Linear(inputs, width)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, 2 * width, 3, padding=1) for _ in range(layers)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.entry(
            words + sinusoids(0, words.shape[1], words.shape[2], words.device)
        )
        for convolve in self.convolutions:
            gated = functional.glu(convolve((self.dropout(states) * mask[..., None]).mT), 1)
            states = (states + gated.mT) * 0.5**0.5  # The sum keeps its terms' variance.
        return states  # (batch, length, width)

    def summary(self, states: Tensor, mask: Tensor) -> Tensor:
        return mean_of(states, mask)
