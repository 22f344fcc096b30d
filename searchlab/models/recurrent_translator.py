"""A recurrent decoder (Sutskever et al., 2014), with Bahdanau's attention, Luong's, or none."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.encoder_decoder import EncoderDecoder, TranslatorSettings
from searchlab.models.recurrent import RNNS, Recurrent, fused_rnn, mean_of
from searchlab.models.transformer import Cache, sinusoids

ATTENTIONS = ("general", "dot", "concat", "bahdanau", "none")


@dataclass(frozen=True)
class RecurrentSettings(TranslatorSettings):
    hidden: int  # of the states
    layers: int = 2
    convolutions: int = 0  # the layers of a convolutional encoder; 0 makes it recurrent
    cell: str = field(default="lstm", metadata={"among": ("lstm", "gru")})
    attention: str = field(default=ATTENTIONS[0], metadata={"among": ATTENTIONS})
    bidirectional: bool = True
    dropout: float = field(default=0.2, kw_only=True)

    model_type = "recurrent-translator"

    def build(self) -> "RecurrentTranslator":
        return RecurrentTranslator(self)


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
        states = self.entry(words + sinusoids(0, words.shape[1], words.shape[2], words.device))
        for convolve in self.convolutions:
            gated = functional.glu(convolve((self.dropout(states) * mask[..., None]).mT), 1)
            states = (states + gated.mT) * 0.5**0.5  # The sum keeps its terms' variance.
        return states  # (batch, length, width)

    def summary(self, states: Tensor, mask: Tensor) -> Tensor:
        return mean_of(states, mask)


class Aligner(nn.Module):
    """Scores a decoder's state s against each source state h, and mixes those by the softmax.

    dot is s · h, general is s · Wh, and concat, like Bahdanau's, is v · tanh(Us + Wh).
    """

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.is_additive = kind in ("concat", "bahdanau")
        self.keys = nn.Identity() if kind == "dot" else nn.Linear(width, width, bias=False)
        if self.is_additive:
            self.query = nn.Linear(width, width)
            self.score = nn.Linear(width, 1, bias=False)

    def forward(self, states: Tensor, cache: Cache) -> tuple[Tensor, Tensor]:
        """The contexts (batch, target, width), and their weights (batch, target, source)."""
        keys = cache["keys"]
        if self.is_additive:
            scores = self.score((self.query(states)[:, :, None] + keys[:, None]).tanh())[..., 0]
        else:
            scores = states @ keys.mT
        weights = scores.masked_fill(~cache["mask"][:, None], -torch.inf).softmax(-1)
        return weights @ cache["source"], weights


class RecurrentDecoder(nn.Module):
    def __init__(self, settings: RecurrentSettings) -> None:
        super().__init__()
        kind, hidden = settings.attention, settings.hidden
        self.aligner = None if kind == "none" else Aligner(kind, hidden)
        self.looks_first = kind == "bahdanau"
        self.rnn = RNNS[settings.cell](
            settings.width + hidden * self.looks_first,
            hidden,
            settings.layers,
            batch_first=True,
            dropout=settings.dropout * (settings.layers > 1),
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.readout = nn.Linear(hidden * (2 if self.aligner else 1), settings.width)
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, words: Tensor, cache: Cache) -> tuple[Tensor, Tensor | None]:
        """The states that predict each next token, and the attention's weights."""
        weights = None
        if self.aligner is None:
            read = self._recur(words, cache)
        elif self.looks_first:
            # Bahdanau et al., 2015: the previous state looks, and the cell reads what it saw.
            steps, looks = [], []
            for word in words.unbind(1):
                context, look = self.aligner(cache["hidden"][:, -1:], cache)
                state = self._recur(torch.cat([word[:, None], context], -1), cache)
                steps.append(torch.cat([state, context], -1))
                looks.append(look)
            read, weights = torch.cat(steps, 1), torch.cat(looks, 1)
        else:  # Luong et al., 2015: the current state looks, so all the steps can look at once.
            states = self._recur(words, cache)
            contexts, weights = self.aligner(states, cache)
            read = torch.cat([states, contexts], -1)
        return self.dropout(self.norm(self.readout(read).tanh())), weights

    def _recur(self, inputs: Tensor, cache: Cache) -> Tensor:
        """torch's RNNs have their layers first, and the cache has its rows first."""
        names = ("hidden", "cells") if isinstance(self.rnn, nn.LSTM) else ("hidden",)
        before = tuple(cache[name].float().transpose(0, 1).contiguous() for name in names)
        with fused_rnn():
            states, after = self.rnn(inputs.float(), before if len(names) > 1 else before[0])
        for name, state in zip(names, after if len(names) > 1 else [after], strict=True):
            cache[name] = state.transpose(0, 1)
        return states


class RecurrentTranslator(EncoderDecoder):
    encoder: Recurrent | GatedConvolutions
    decoder: RecurrentDecoder

    def __init__(self, settings: RecurrentSettings) -> None:
        super().__init__(settings)
        sizes = settings.width, settings.hidden
        self.encoded_width = settings.hidden
        if settings.convolutions:
            self.encoder = GatedConvolutions(*sizes, settings.convolutions, settings.dropout)
        else:
            self.encoder = Recurrent(
                settings.cell, *sizes, settings.layers, settings.bidirectional, settings.dropout
            )
        self.bridge = nn.Linear(settings.hidden, settings.layers * settings.hidden)
        self.decoder = RecurrentDecoder(settings)

    def encode(self, source: Tensor, mask: Tensor) -> Tensor:
        return self.encoder(self.dropout(self.embed(source)), mask)

    def start(self, encoded: Tensor, mask: Tensor) -> Cache:
        """With no attention, this first state is all that the decoder learns of the source."""
        first = self.bridge(self.encoder.summary(encoded, mask))
        first = first.unflatten(1, (self.settings.layers, -1))  # (batch, layers, hidden)
        cache: Cache = {"hidden": first.tanh(), "cells": first}
        if aligner := self.decoder.aligner:
            cache |= {"source": encoded, "keys": aligner.keys(encoded), "mask": mask}
        return cache

    def decode(self, target: Tensor, cache: Cache) -> Tensor:
        return self.decoder(self.dropout(self.embed(target)), cache)[0]

    def alignment(self, target: Tensor, cache: Cache) -> Tensor | None:
        return self.decoder(self.embed(target), cache)[1]
