"""BERT (Devlin et al., 2019). DistilBERT and RoBERTa are the same network, set differently."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from searchlab.models.bert_settings import BertSettings
from searchlab.models.transformer import Block


class Bert(nn.Module):
    """Token ids in, one contextual vector for each token out."""

    def __init__(self, settings: BertSettings) -> None:
        super().__init__()
        self.settings = settings
        width = self.width = settings.width
        self.tokens = nn.Embedding(settings.vocabulary, width)
        self.positions = nn.Embedding(settings.positions, width)
        self.segments = nn.Embedding(settings.segments, width) if settings.segments else None
        self.embedding_norm = nn.LayerNorm(width, settings.epsilon)
        self.dropout = nn.Dropout(settings.dropout)
        self.blocks = nn.ModuleList(
            Block(
                width,
                settings.heads,
                settings.hidden,
                settings.activation,
                settings.epsilon,
                settings.dropout,
            )
            for _ in range(settings.layers)
        )

    def forward(
        self, tokens: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> Tensor:
        """Inputs are (batch, length), padded on the right; `mask` is False on the padding.

        A mask of (batch, query, key) says what each position may attend to.
        """
        return deque(self._states(tokens, mask, segments), maxlen=1).pop()

    def layers(
        self, tokens: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> list[Tensor]:
        """The embeddings, then each block's output."""
        return list(self._states(tokens, mask, segments))

    def _states(
        self, tokens: Tensor, mask: Tensor | None, segments: Tensor | None
    ) -> Iterator[Tensor]:
        places = torch.arange(tokens.shape[1], device=tokens.device) + self.settings.first_position
        states = self.tokens(tokens) + self.positions(places)  # (batch, length, width)
        if self.segments is not None:
            first_segment = self.segments.weight[0]
            states = states + (first_segment if segments is None else self.segments(segments))
        states = self.dropout(self.embedding_norm(states))
        yield states
        visible = None if mask is None else mask[:, None] if mask.ndim == 3 else mask[:, None, None]
        for block in self.blocks:
            states = block(states, visible)
            yield states
