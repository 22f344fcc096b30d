"""What a kind of model is given to plan its training, and the plan that it returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from searchlab.analysis.analyzer import Analyzer
from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.checkpoint_writer import save_embedder
from searchlab.encoders.passages import TokenSplitter
from searchlab.errors import SearchlabError
from searchlab.models.embedder import Embedder
from searchlab.training.data.token_store import PassageSplit, Splits, Text, TokenStore, write_tokens
from searchlab.training.stage import Stage
from searchlab.training.train_request import TrainRequest
from searchlab.training.workspace import Workspace


class Corpus(Protocol):
    analyzer: Analyzer

    def texts(self) -> Iterator[Text]:
        """In the same order each time."""

    def search(self, queries: Sequence[str], k: int) -> list[list[str]]:
        """The ids of each query's best k documents by BM25."""


class Improvement(NamedTuple):
    measure: str  # on the validation data
    before: float
    after: float
    has_helped: bool


class TrainingPlan(NamedTuple):
    model: nn.Module
    stages: list[Stage]
    save: Callable[[Path], None]
    # What to report once the model is trained. By default, the last stage's validation loss.
    evaluate: Callable[[], Improvement] | None = None


@dataclass
class TrainingContext:
    """The data, the parent model and the seeds. Slow work is kept in the workspace."""

    request: TrainRequest
    workspace: Workspace
    open_corpus: Callable[[str, Sequence[str]], Corpus]  # takes a folder's name, and the data

    @cached_property
    def corpus(self) -> Corpus:
        return self.open_corpus("index", self.request.data)

    @cached_property
    def dev_corpus(self) -> Corpus | None:
        return self.open_corpus("dev-index", [self.request.dev]) if self.request.dev else None

    @property
    def parent(self) -> Checkpoint | None:
        return self.request.parent_checkpoint

    def texts(self) -> Iterator[str]:
        return (f"{title} {text}" for _, title, text in self.corpus.texts())

    def random(self, purpose: int) -> np.random.Generator:
        """Each purpose has a separate stream of random numbers."""
        return np.random.default_rng([self.request.seed, 2, purpose])

    def seed_layers(self) -> None:
        """Call it before making layers, so that every process, resumed or not, makes the same."""
        torch.manual_seed(self.request.seed)

    def new_checkpoint(self, make: Callable[[], tuple[Embedder, Tokenizer]]) -> Checkpoint:
        """Make and save an untrained model, so that from here on it is read like any other."""

        def save(folder: Path) -> None:
            self.seed_layers()
            save_embedder(folder, *make())

        folder = self.workspace.prepared("start", save)
        self.seed_layers()  # For the layers that an objective adds.
        return read_checkpoint(str(self.workspace.folder), folder)

    def tokens(self, checkpoint: Checkpoint, corpus: Corpus) -> TokenStore:
        folder = self.workspace.prepared(
            "tokens" if corpus is self.corpus else "dev-tokens",
            lambda draft: write_tokens(draft, TokenSplitter(checkpoint), corpus.texts()),
        )
        return TokenStore(folder, checkpoint.network.characters)

    def splits(self, checkpoint: Checkpoint, max_validation: int) -> Splits:
        """The passages to train on, and those of the dev data or else some that are held out."""
        store = self.tokens(checkpoint, self.corpus)
        if not self.dev_corpus:
            return self.hold_out(store, max_validation)
        dev = self.tokens(checkpoint, self.dev_corpus)
        order, dev_order = (self.random(0).permutation(len(part)) for part in (store, dev))
        return Splits(PassageSplit(store, order), PassageSplit(dev, dev_order[:max_validation]))

    def hold_out(self, store: TokenStore, max_validation: int) -> Splits:
        """A twentieth of the passages validates."""
        if len(store) < 2:
            raise SearchlabError("The data is one passage, and one is kept aside; give more text.")
        order = self.random(0).permutation(len(store))
        count = min(-(-len(store) // 20), max_validation)
        return Splits(PassageSplit(store, order[count:]), PassageSplit(store, order[:count]))


def embedder_plan(
    checkpoint: Checkpoint,
    embedder: Embedder,
    stages: list[Stage],
    head: Callable[[], Mapping[str, Tensor]] = dict,
) -> TrainingPlan:
    """`head` gives the tensors that are saved beside the network, so that training can go on."""

    def save(folder: Path) -> None:
        save_embedder(folder, embedder, checkpoint.tokenizer, checkpoint, head())

    return TrainingPlan(embedder, stages, save)
