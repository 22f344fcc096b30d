"""word2vec (Mikolov et al., 2013): one vector for each word, learned from its neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.network import Network, NetworkSettings


@dataclass(frozen=True)
class TableSettings(NetworkSettings):
    layers: int = 0
    max_tokens: int = 512

    model_type = "word-table"

    def build(self) -> "WordTable":
        return WordTable(self)


class WordTable(Network):
    """One vector for a word, whatever its context."""

    tokens: nn.Embedding

    def __init__(self, settings: TableSettings) -> None:
        super().__init__(settings)
        self.tokens = nn.Embedding(settings.vocabulary, settings.width)

    def layers(self, tokens: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        return [self.tokens(tokens)]


class Word2Vec(nn.Module):
    """Skip-gram tells a word's neighbours from noise; CBOW tells the word from its neighbours.

    A row's words share their noise, so that both are matrix products.
    """

    def __init__(self, table: WordTable, is_cbow: bool, window: int, negatives: int) -> None:
        super().__init__()
        self.table = table
        self.outputs = nn.Embedding(*table.tokens.weight.shape)
        nn.init.zeros_(self.outputs.weight)
        self.is_cbow, self.window, self.negatives = is_cbow, window, negatives

    def forward(self, words: Tensor, mask: Tensor, noise: Tensor) -> Tensor:
        """`words` and `mask` are (batch, length), and `noise` is (batch, samples)."""
        vectors, targets = self.table(words), self.outputs(words)
        nearness = self._nearness(words) * (mask[:, :, None] & mask[:, None, :])
        pairs = nearness.sum(-1)  # (batch, length)
        if self.is_cbow:
            vectors = nearness @ vectors / pairs.clamp(min=1e-6)[..., None]
            pairs = (pairs > 0).float()
            true = functional.softplus(-(vectors * targets).sum(-1).float()) * pairs
        else:
            true = (functional.softplus(-(vectors @ targets.mT).float()) * nearness).sum(-1)
        false = functional.softplus((vectors @ self.outputs(noise).mT).float()).mean(-1)
        return (true + self.negatives * pairs * false).sum() / pairs.sum().clamp(min=1)

    def _nearness(self, words: Tensor) -> Tensor:
        """The chance that a window of random size holds both words: (length, length)."""
        places = torch.arange(words.shape[1], device=words.device)
        distances = (places[:, None] - places).abs()
        return (distances > 0) * (1 - (distances - 1) / self.window).clamp(min=0)
