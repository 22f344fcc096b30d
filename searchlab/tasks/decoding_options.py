"""How a user asks a translator or a GPT to write."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import torch
from torch import Tensor

from searchlab.errors import UsageError
from searchlab.models.generation import Step, Texts, beam_search, greedy, sample
from searchlab.models.transformer import Cache

MAX_BEAM = 64


@dataclass(frozen=True)
class Decoding:
    """With none of these, it is greedy."""

    beam: int | None = None
    length_penalty: float | None = None
    top_k: int | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        rules = {
            "beam": (Integral, 1, MAX_BEAM),
            "length_penalty": (Real, 0, 10),
            "top_k": (Integral, 1, math.inf),
            "temperature": (Real, 1e-6, 1000),
            "max_tokens": (Integral, 1, math.inf),
            "seed": (Integral, 0, math.inf),
        }
        for name, (kind, least, most) in rules.items():
            value = getattr(self, name)
            is_number = isinstance(value, kind)
            if value is not None and not (is_number and least <= value <= most):
                limit = f"to {most}" if most < math.inf else "up"
                flag = name.replace("_", "-")
                number = "whole number" if kind is Integral else "number"
                raise UsageError(
                    f"--{flag} takes a {number} from {least:g} {limit}, not {value!r}."
                )
        if self.samples and self.beam:
            raise UsageError("--beam searches, and --top-k and --temperature sample; choose one.")
        if self.length_penalty is not None and not self.beam:
            raise UsageError("--length-penalty goes with --beam.")

    @property
    def samples(self) -> bool:
        return self.top_k is not None or self.temperature is not None

    def write(
        self, step: Step, prompt: Tensor, cache: Cache, end: int, limits: Tensor, salt: int
    ) -> Texts:
        """`salt` tells batches apart, which would otherwise draw the same random numbers."""
        if self.samples:
            seed = int(np.random.SeedSequence([self.seed or 0, salt]).generate_state(1)[0])
            odds = self.top_k or 1 << 30, self.temperature or 1.0
            generator = torch.Generator(prompt.device).manual_seed(seed)
            return sample(step, prompt, cache, end, limits, *odds, generator)
        if self.beam:
            penalty = 1.0 if self.length_penalty is None else self.length_penalty
            return beam_search(step, prompt, cache, end, limits, self.beam, penalty)
        return greedy(step, prompt, cache, end, limits)
