"""`train gpt`: predict each next token of a stream of documents."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from searchlab.arrays import Ints
from searchlab.errors import SearchlabError
from searchlab.models.gpt import Gpt
from searchlab.models.token_loss import token_loss
from searchlab.tasks.language_model import LanguageModel
from searchlab.training.context import Corpus, TrainingContext, TrainingPlan
from searchlab.training.data.samplers import stream_sampler
from searchlab.training.new_networks import network_settings, open_generator
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import EpochOptions, GenerativeOptions, setting

_MAX_VALIDATION_TOKENS = 40_000
_MIN_TOKENS = 8


@dataclass(frozen=True)
class GptOptions(GenerativeOptions):
    fine_tuning: ClassVar = {"rate": 1e-4, "epochs": 3}

    epochs: float = 12.0
    length: int = setting(256, least=2)  # of an example, if the model has so many positions


class _NextTokenLoss(nn.Module):
    def __init__(self, gpt: Gpt) -> None:
        super().__init__()
        self.gpt = gpt

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.gpt(tokens[:, :-1]).flatten(0, 1)
        return token_loss(states, self.gpt.tokens.weight, tokens[:, 1:].flatten())


def plan(context: TrainingContext, options: GptOptions) -> TrainingPlan:
    settings, texts = network_settings("gpt", context.request), _texts(context.corpus)
    task = open_generator(LanguageModel, context, settings, options.tokenizer, texts)

    def stream(name: str, corpus: Corpus) -> Ints:
        def write(folder: Path) -> None:
            with (folder / "tokens").open("wb") as file:
                file.write(np.int32(task.end).tobytes())
                for text in _texts(corpus):
                    file.write(np.append(task.tokens(text), task.end).astype(np.int32).tobytes())

        return np.memmap(context.workspace.prepared(name, write) / "tokens", np.int32, "r")

    tokens = stream("tokens", context.corpus)
    dev = stream("dev-tokens", context.dev_corpus) if context.dev_corpus else None
    length = min(options.length, task.positions)
    stage = stream_stage(context, options, _NextTokenLoss(task.module), tokens, dev, length)
    return TrainingPlan(task.module, [stage], task.save)


def _texts(corpus: Corpus) -> Iterator[str]:
    """A file with no title has its name for one, which is no part of its text."""
    for key, title, text in corpus.texts():
        if whole := f"{title * (title != Path(key).name)}\n{text}".strip():
            yield whole


def stream_stage(
    context: TrainingContext,
    options: EpochOptions,
    objective: nn.Module,
    tokens: Ints,
    dev: Ints | None,
    length: int,
) -> Stage:
    """With no `dev`, the last twentieth of the stream is kept aside."""
    if min(len(tokens), len(tokens if dev is None else dev)) < _MIN_TOKENS:
        raise SearchlabError(f"The data has fewer than {_MIN_TOKENS} tokens; give more text.")
    if dev is None:
        cut = len(tokens) - min(max(len(tokens) // 20, 2), _MAX_VALIDATION_TOKENS)
        tokens, dev = tokens[:cut], tokens[cut:]
    training, validation = (
        stream_sampler(np.asarray(part), length, options.batch_tokens, context.request.seed)
        for part in (tokens, dev[:_MAX_VALIDATION_TOKENS])
    )
    loss = mean_loss(objective, validation)
    return Stage(
        "language modelling",
        objective,
        training,
        lambda: math.exp(min(loss(), 700)),
        max_steps=options.max_steps(training.size),
        measure="validation perplexity of a token",
    )
