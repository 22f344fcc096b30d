"""From a model that predicts one token, to a text: greedy, beam search, and top-k sampling."""

from collections.abc import Callable

import torch
from torch import Tensor

from searchlab.models.transformer import Cache

# It reads new tokens (batch, length), adds them to the cache, and gives the next one's logits.
Step = Callable[[Tensor, Cache], Tensor]
Choose = Callable[[Tensor], Tensor]  # from each row's logits to its token
# Each search begins after a `prompt` (batch, length). A row stops at the token `end`, which is
# not returned, or when it has as many tokens as its place in `limits` says.
Texts = list[list[int]]


def generate(
    step: Step, prompt: Tensor, cache: Cache, end: int, limits: Tensor, choose: Choose | None = None
) -> Texts:
    """By default it is greedy, and takes the likeliest token."""
    texts, tokens, has_ended = prompt[:, :0], prompt, limits <= 0
    while not has_ended.all():
        logits = step(tokens, cache)
        chosen = choose(logits) if choose else logits.argmax(-1)
        tokens = chosen.masked_fill(has_ended, end)[:, None]
        texts = torch.cat([texts, tokens], 1)
        has_ended = (tokens[:, 0] == end) | (texts.shape[1] >= limits)
    return _before_end(texts, end)


def draw(logits: Tensor, top_k: int, temperature: float, generator: torch.Generator) -> Tensor:
    """Draw among the k likeliest tokens (Fan et al., 2018). A low temperature sharpens the odds."""
    best, tokens = logits.double().topk(min(top_k, logits.shape[-1]))
    chances = ((best - best[:, :1]) / temperature).softmax(-1)
    return tokens.gather(1, chances.multinomial(1, generator=generator))[:, 0]


def beam_search(
    step: Step, prompt: Tensor, cache: Cache, end: int, limits: Tensor, beam: int, penalty: float
) -> Texts:
    """Keep the `beam` best texts by log-probability / length ** penalty, until all have ended.

    One that has ended stays in the beam, and goes on with `end` at no cost.
    """
    batch, tokens = len(prompt), prompt
    texts = prompt.new_zeros(batch, 1, 0)  # (batch, beam, length); the beam starts as one
    totals = torch.zeros(batch, 1, device=prompt.device)
    lengths, has_ended = torch.zeros_like(totals), limits[:, None] <= 0
    while not has_ended.all():
        chances = torch.unflatten(step(tokens, cache).float().log_softmax(-1), 0, (batch, -1))
        width, vocabulary = chances.shape[1:]
        only_end = torch.where(torch.arange(vocabulary, device=prompt.device) == end, 0, -torch.inf)
        extended = totals[..., None] + torch.where(has_ended[..., None], only_end, chances)
        lengths = lengths + ~has_ended
        scores = extended / lengths.clamp(min=1)[..., None] ** penalty
        best = scores.flatten(1).topk(min(beam, width * vocabulary)).indices  # (batch, beam)
        parents, chosen = best // vocabulary, best % vocabulary
        totals, lengths = extended.flatten(1).gather(1, best), lengths.gather(1, parents)
        texts = torch.cat([texts.take_along_dim(parents[..., None], 1), chosen[..., None]], -1)
        has_ended = (chosen == end) | (lengths >= limits[:, None]) | totals.isinf()
        rows = (parents + width * torch.arange(batch, device=prompt.device)[:, None]).flatten()
        cache, tokens = {key: state[rows] for key, state in cache.items()}, chosen.view(-1, 1)
    return _before_end(texts[:, 0], end)


def _before_end(texts: Tensor, end: int) -> Texts:
    return [text[: [*text, end].index(end)] for text in texts.tolist()]
