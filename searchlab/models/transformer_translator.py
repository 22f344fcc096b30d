"""The Transformer as it was first published: a translator (Vaswani et al., 2017)."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from searchlab.models.encoder_decoder import EncoderDecoder, TranslatorSettings
from searchlab.models.transformer import Block, Cache, cached_length, causal_mask, sinusoids


@dataclass(frozen=True)
class TransformerSettings(TranslatorSettings):
    layers: int  # of the encoder, and as many of the decoder
    heads: int
    hidden: int

    model_type = "transformer-translator"

    def build(self) -> "TransformerTranslator":
        return TransformerTranslator(self)


class _Stack(nn.Module):
    def __init__(self, settings: TransformerSettings, has_source: bool) -> None:
        super().__init__()
        shape = settings.width, settings.heads, settings.hidden, "relu", 1e-5, settings.dropout
        self.blocks = nn.ModuleList(
            Block(*shape, norm_first=True, has_source=has_source) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, states: Tensor, *others: object) -> Tensor:
        for block in self.blocks:
            states = block(states, *others)
        return self.norm(states)


class TransformerTranslator(EncoderDecoder):
    decoder: _Stack

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings)
        self.encoded_width = settings.width
        self.encoder = _Stack(settings, has_source=False)
        self.bridge = nn.Linear(settings.width, settings.width)
        nn.init.eye_(self.bridge.weight)  # The paper has no bridge, so it starts as the identity.
        self.decoder = _Stack(settings, has_source=True)
        # A state starts out like its own token, which the shared table would then predict.
        nn.init.constant_(self.decoder.norm.weight, 0.25)

    def encode(self, source: Tensor, mask: Tensor) -> Tensor:
        return self.encoder(self._placed(source, 0), mask[:, None, None])

    def start(self, encoded: Tensor, mask: Tensor) -> Cache:
        return {"source": self.bridge(encoded), "visible": mask[:, None, None]}

    def decode(self, target: Tensor, cache: Cache) -> Tensor:
        past = cached_length(self.decoder.blocks[0], cache)
        earlier = causal_mask(target.shape[1], past, target.device)
        return self.decoder(
            self._placed(target, past), earlier, cache["source"], cache["visible"], cache
        )

    def alignment(self, target: Tensor, cache: Cache) -> Tensor:
        """The mean of the last layer's heads."""
        attention: Any = self.decoder.blocks[-1].source_attention
        found: list[Tensor] = []
        with attention.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0])):
            self.decode(target, cache)
        return attention.weights(found[0], cache["visible"], cache["source"]).mean(1)

    def _placed(self, tokens: Tensor, first: int) -> Tensor:
        positions = sinusoids(first, tokens.shape[1], self.settings.width, tokens.device)
        return self.dropout(self.embed(tokens) + positions)
