"""What translators and GPTs share: their decoding options, and the files of their folder."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from searchlab.checkpoints.checkpoint_writer import write_json, write_tensors
from searchlab.checkpoints.generator_tokenizers import read_writing_tokenizer
from searchlab.errors import SearchlabError, UsageError
from searchlab.models.architectures import FORMAT_KEY, MODEL_FORMAT
from searchlab.models.generation import Step, Texts, beam_search, draw, generate
from searchlab.models.transformer import Cache
from searchlab.models.weight_files import WEIGHTS


@dataclass(frozen=True)
class Decoding:
    """With no option set, decoding is greedy. Each has its kind of number, least and most."""

    beam: Annotated[int | None, Integral, 1, 64] = None
    length_penalty: Annotated[float | None, Real, 0, 10] = None
    top_k: Annotated[int | None, Integral, 1, math.inf] = None
    temperature: Annotated[float | None, Real, 1e-6, 1000] = None
    max_tokens: Annotated[int | None, Integral, 1, math.inf] = None
    seed: Annotated[int | None, Integral, 0, math.inf] = None

    def __post_init__(self) -> None:
        for name, declared in Decoding.__annotations__.items():
            value, (kind, least, most) = getattr(self, name), declared.__metadata__
            is_number = isinstance(value, kind)
            if value is not None and not (is_number and least <= value <= most):
                expected = number_range(kind is Integral, least, most)
                raise UsageError(f"`{name}=...` takes {expected}, not {value!r}.")
        if self.samples and self.beam:
            raise UsageError(
                "`beam=...` searches, and `top_k=...` and `temperature=...` sample; choose one."
            )
        if self.length_penalty is not None and not self.beam:
            raise UsageError("`length_penalty=...` goes with `beam=...`.")

    @property
    def samples(self) -> bool:
        return self.top_k is not None or self.temperature is not None

    def generate(
        self, step: Step, prompt: Tensor, cache: Cache, end: int, limits: Tensor, batch_seed: int
    ) -> Texts:
        """Without a `batch_seed`, every batch would draw the same random numbers."""
        if self.samples:
            seed = int(np.random.SeedSequence([self.seed or 0, batch_seed]).generate_state(1)[0])
            top_k, temperature = self.top_k or 1 << 30, self.temperature or 1.0
            generator = torch.Generator(prompt.device).manual_seed(seed)
            choose = partial(draw, top_k=top_k, temperature=temperature, generator=generator)
            return generate(step, prompt, cache, end, limits, choose)
        if self.beam:
            penalty = 1.0 if self.length_penalty is None else self.length_penalty
            return beam_search(step, prompt, cache, end, limits, self.beam, penalty)
        return generate(step, prompt, cache, end, limits)


def number_range(is_whole: bool, least: float, most: float) -> str:
    """Such as "a whole number from 1 to 64", for an error."""
    limit = f"to {most:g}" if most < math.inf else "up"
    return f"a {'whole number' if is_whole else 'number'} from {least:g} {limit}"


def save_generator(
    folder: Path, config: dict[str, Any], tokenizer: Tokenizer, tensors: Mapping[str, Tensor]
) -> None:
    write_json(folder / "config.json", config | {FORMAT_KEY: MODEL_FORMAT})
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
    write_tensors(folder / WEIGHTS, tensors)


def read_tokenizer(name: str, folder: Path, vocabulary: int) -> Tokenizer:
    tokenizer = read_writing_tokenizer(name, folder)
    if tokenizer.get_vocab_size() > vocabulary:
        raise SearchlabError(f"The tokenizer of {name} has more tokens than the model.")
    return tokenizer
