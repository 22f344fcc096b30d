"""The cross-entropy of a softmax over the vocabulary, which is most of a small model's work."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# This many logits fit in a core's cache. A whole batch's would go out to memory five times.
_CHUNK = 1 << 20


def token_loss(states: Tensor, table: Tensor, answers: Tensor, smoothing: float = 0) -> Tensor:
    """The mean, for `states` (tokens, width) whose logits are their products with `table`."""
    if states.device.type != "cpu" or not states.requires_grad:
        logits = functional.linear(states, table)
        return functional.cross_entropy(logits, answers, label_smoothing=smoothing)
    return _ChunkedLoss.apply(states, table, answers, smoothing)  # type: ignore[no-untyped-call]


class _ChunkedLoss(torch.autograd.Function):
    """The logits' gradient is the softmax less the target, so one pass over a chunk gives both."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, table: Tensor, answers: Tensor, smoothing: float) -> Any:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else table.dtype
        cast_states, cast_table = states.to(dtype), table.to(dtype)
        errors = cast_states.new_empty(len(states), len(table))
        loss, rows = table.new_zeros(()), max(_CHUNK // len(table), 1)
        for start in range(0, len(states), rows):
            chunk = slice(start, start + rows)
            chances = (cast_states[chunk] @ cast_table.T).log_softmax(-1, dtype=table.dtype)
            true = torch.arange(len(chances)), answers[chunk]
            loss -= (1 - smoothing) * chances[true].sum()
            if smoothing:
                loss -= smoothing / len(table) * chances.sum()
            chances.exp_()[true] -= 1 - smoothing
            errors[chunk] = chances.sub_(smoothing / len(table)) if smoothing else chances
        ctx.save_for_backward(errors, cast_states, cast_table)
        return loss / len(states)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        errors, states, table = ctx.saved_tensors
        scale = gradients[0] / len(states)
        return (errors @ table) * scale, (errors.T @ states) * scale, None, None
