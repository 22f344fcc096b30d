"""The Vision Transformer (Dosovitskiy et al., 2021): patches of an image, read as tokens."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from searchlab.models.architectures import Config, check_heads
from searchlab.models.bert import BertSettings
from searchlab.models.network import Settings
from searchlab.models.transformer import ACTIVATIONS, Block
from searchlab.models.weight_files import block_sources
from searchlab.models.weights import load_module, read_tensors


@dataclass(frozen=True)
class VitSettings(Settings):
    side: int  # of an image, in pixels
    patch: int
    width: int
    layers: int
    heads: int
    hidden: int
    labels: int
    activation: str
    epsilon: float

    model_type = "vit"
    config_keys: ClassVar = BertSettings.config_keys | {"side": "image_size", "patch": "patch_size"}

    @classmethod
    def from_config(cls, config: Config, model: str) -> Self:
        check_heads(config, "hidden_size", "num_attention_heads", model)
        if config["hidden_act"] not in ACTIVATIONS:
            raise ValueError(f"unknown activation {config['hidden_act']}")
        return super().from_config({**config, "labels": len(config["id2label"])}, model)

    def build(self) -> "Vit":
        return Vit(self)

    def load(self, weights: Path) -> "Vit":
        stored = read_tensors(weights)
        stored |= {ours: stored.pop(name) for ours, name in _TENSORS.items() if name in stored}
        sources = _LAYERS | block_sources("vit.encoder.layer", _BLOCK, self.layers)
        return load_module(self.build, stored, sources, weights)


class Vit(nn.Module):
    """Pixels (batch, 3, side, side) in, a logit for each label out."""

    def __init__(self, settings: VitSettings) -> None:
        super().__init__()
        width, patch = settings.width, settings.patch
        self.patches = nn.Conv2d(3, width, patch, stride=patch)
        self.summary = nn.Parameter(torch.zeros(1, 1, width))  # BERT's [CLS]
        self.positions = nn.Parameter(torch.zeros(1, 1 + (settings.side // patch) ** 2, width))
        shape = width, settings.heads, settings.hidden, settings.activation, settings.epsilon
        self.blocks = nn.ModuleList(
            Block(*shape, dropout=0.0, norm_first=True) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(width, settings.epsilon)
        self.classifier = nn.Linear(width, settings.labels)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patches(pixels).flatten(2).mT  # (batch, patches, width)
        states = torch.cat([self.summary.expand(len(pixels), -1, -1), patches], 1) + self.positions
        for block in self.blocks:
            states = block(states, None)
        return self.classifier(self.norm(states[:, 0]))


# From our names to those of transformers. Several on the right are stacked into our one matrix.
_TENSORS = {
    "summary": "vit.embeddings.cls_token",
    "positions": "vit.embeddings.position_embeddings",
}
_LAYERS = {"patches": ["vit.embeddings.patch_embeddings.projection"], "norm": ["vit.layernorm"]}
_BLOCK = {
    "attention.query_key_value": [
        f"attention.attention.{part}" for part in ("query", "key", "value")
    ],
    "attention.output": ["attention.output.dense"],
    "attention_norm": ["layernorm_before"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["layernorm_after"],
}
