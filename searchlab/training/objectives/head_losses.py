"""The losses of an encoder with a head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.models.task_heads import EncoderWithHead

IGNORED = -100  # a target that gives no loss


class LabelLoss(nn.Module):
    """For one label of a text, or one of each token."""

    def __init__(self, model: EncoderWithHead) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor, targets: Tensor) -> Tensor:
        logits = self.model(tokens, mask, segments).flatten(0, -2)
        return functional.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED)


class SpanLoss(LabelLoss):
    """The targets are an answer's first and last token, each with a softmax over the places."""

    def forward(self, tokens: Tensor, mask: Tensor, segments: Tensor, targets: Tensor) -> Tensor:
        logits = self.model(tokens, mask, segments).masked_fill(~mask[..., None], -torch.inf)
        return functional.cross_entropy(logits, targets)
