"""`train gpt`: predict each next token of a stream of documents."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from searchlab.arrays import Ints
from searchlab.checkpoints.generator_tokenizers import train_writing_tokenizer
from searchlab.models.gpt import Gpt
from searchlab.models.token_loss import token_loss
from searchlab.tasks.language_model import LanguageModel
from searchlab.tasks.task_table import load_task
from searchlab.training.kinds.train_translator import Writing
from searchlab.training.session import Corpus, Plan, Session
from searchlab.training.shapes import built, choose_shape
from searchlab.training.token_stream import stream_stage
from searchlab.training.train_request import Job, setting


@dataclass(frozen=True)
class Options(Writing):
    epochs: float = setting(12.0)
    length: int = setting(256, least=2)  # of an example, if the model has so many positions


class _NextTokenLoss(nn.Module):
    def __init__(self, gpt: Gpt) -> None:
        super().__init__()
        self.gpt = gpt

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.gpt(tokens[:, :-1]).flatten(0, 1)
        return token_loss(states, self.gpt.tokens.weight, tokens[:, 1:].flatten())


def defaults(job: Job) -> Options:
    return Options(rate=1e-4, epochs=3) if job.parent else Options()


def plan(session: Session, options: Options) -> Plan:
    start = session.job.parent or str(
        session.space.prepared("start", partial(_new, session, options))
    )
    task = load_task(start, LanguageModel)

    def stream(name: str, corpus: Corpus) -> Ints:
        def write(folder: Path) -> None:
            with (folder / "tokens").open("wb") as file:
                file.write(np.int32(task.end).tobytes())
                for text in _texts(corpus):
                    file.write(np.append(task.tokens(text), task.end).astype(np.int32).tobytes())

        return np.memmap(session.space.prepared(name, write) / "tokens", np.int32, "r")

    tokens = stream("tokens", session.corpus)
    dev = stream("dev-tokens", session.dev_corpus) if session.dev_corpus else None
    length = min(options.length, task.positions)
    stage = stream_stage(session, options, _NextTokenLoss(task.module), tokens, dev, length)
    return Plan(task.module, [stage], task.save)


def _new(session: Session, options: Options, folder: Path) -> None:
    shape = choose_shape("gpt", session.job)
    tokenizer = train_writing_tokenizer(options.tokenizer, _texts(session.corpus), shape.vocabulary)
    session.seed_layers()
    module = built(Gpt, replace(shape, vocabulary=tokenizer.get_vocab_size()))
    LanguageModel(module, tokenizer).save(folder)


def _texts(corpus: Corpus) -> Iterator[str]:
    """A file with no title has its name for one, which is no part of its text."""
    for key, title, text in corpus.texts():
        if whole := f"{title * (title != Path(key).name)}\n{text}".strip():
            yield whole
