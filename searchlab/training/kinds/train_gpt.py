"""`train gpt`: predict each next token of a stream of documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from searchlab.arrays import Ints
from searchlab.models.gpt import Gpt
from searchlab.models.token_loss import token_loss
from searchlab.tasks.language_model import LanguageModel
from searchlab.tasks.task_table import load_task
from searchlab.training.context import Corpus, TrainingContext, TrainingPlan
from searchlab.training.data.token_stream import stream_stage
from searchlab.training.hyperparameters import GenerativeOptions, setting
from searchlab.training.new_networks import network_settings, new_generator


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
    def save_new(folder: Path) -> None:
        settings, texts = network_settings("gpt", context.request), _texts(context.corpus)
        LanguageModel(*new_generator(context, settings, options.tokenizer, texts)).save(folder)

    start = context.request.parent or str(context.workspace.prepared("start", save_new))
    task = load_task(start, LanguageModel)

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
