"""What every kind is given, and the steps that kinds share."""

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
from searchlab.arrays import Longs
from searchlab.checkpoints.checkpoint import Checkpoint, read_checkpoint
from searchlab.checkpoints.checkpoint_writer import save_embedder
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import full_name
from searchlab.encoders.passages import Splitter
from searchlab.errors import SearchlabError
from searchlab.models.embedder import Embedder
from searchlab.models.settings import characters_of
from searchlab.training.sampler import Buckets
from searchlab.training.stage import Stage
from searchlab.training.tokens import Text, TokenStore, write_tokens
from searchlab.training.train_request import Job
from searchlab.training.workspace import Workspace


class Corpus(Protocol):
    analyzer: Analyzer

    def texts(self) -> Iterator[Text]:
        """In the same order each time."""

    def search(self, queries: Sequence[str], k: int) -> list[list[str]]:
        """The ids that each query's words find."""


class Verdict(NamedTuple):
    measure: str  # on the data that was kept aside
    before: float
    after: float
    has_helped: bool


class Plan(NamedTuple):
    """What a kind hands to the trainer."""

    model: nn.Module
    stages: list[Stage]
    save: Callable[[Path], None]
    # What to report once it is trained. By default, the last stage's validation loss.
    judge: Callable[[], Verdict] | None = None


class Split(NamedTuple):
    store: TokenStore
    passages: Longs

    def buckets(self, tokens: int, seed: int, longest: int | None = None) -> Buckets:
        """Batches of about so many tokens, of passages that will be cut to the `longest`."""
        lengths = self.store.lengths[self.passages].clip(0, longest)
        return Buckets(self.passages, lengths, tokens, seed)


@dataclass
class Session:
    job: Job
    space: Workspace
    open_corpus: Callable[[str, Sequence[str]], Corpus]  # from a name for its work, and the data

    @cached_property
    def corpus(self) -> Corpus:
        return self.open_corpus("index", self.job.data)

    @cached_property
    def dev_corpus(self) -> Corpus | None:
        return self.open_corpus("dev-index", [self.job.dev]) if self.job.dev else None

    @cached_property
    def parent(self) -> Checkpoint | None:
        if self.job.parent is None:
            return None
        name = full_name(self.job.parent)
        return read_checkpoint(name, fetch_model(name))

    def words(self) -> Iterator[str]:
        return (f"{title} {text}" for _, title, text in self.corpus.texts())

    def random(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.job.seed, 2, purpose])

    def seed_layers(self) -> None:
        """Before new layers are made, so that a resumed run and every process make the same."""
        torch.manual_seed(self.job.seed)

    def start(self, make: Callable[[], tuple[Embedder, Tokenizer]]) -> Checkpoint:
        """A new model. It is saved, so that from here on it is read like any other."""

        def save(folder: Path) -> None:
            self.seed_layers()
            save_embedder(folder, *make())

        folder = self.space.prepared("start", save)
        self.seed_layers()  # For those that an objective adds.
        return read_checkpoint(str(self.space.folder), folder)

    def tokens(self, checkpoint: Checkpoint, name: str = "tokens") -> TokenStore:
        corpus = self.dev_corpus if name == "dev-tokens" and self.dev_corpus else self.corpus
        folder = self.space.prepared(
            name, lambda draft: write_tokens(draft, Splitter(checkpoint), corpus.texts())
        )
        return TokenStore(folder, characters_of(checkpoint.network))

    def splits(self, checkpoint: Checkpoint, most_aside: int) -> tuple[Split, Split]:
        """The passages to train on, and those of --dev or else some that are kept aside."""
        store = self.tokens(checkpoint)
        if not self.dev_corpus:
            return self.divide(store, most_aside)
        dev = self.tokens(checkpoint, "dev-tokens")
        order, dev_order = (self.random(0).permutation(len(own)) for own in (store, dev))
        return Split(store, order), Split(dev, dev_order[:most_aside])

    def divide(self, store: TokenStore, most_aside: int) -> tuple[Split, Split]:
        """A twentieth is kept aside."""
        if len(store) < 2:
            raise SearchlabError("The data is one passage, and one is kept aside; give more text.")
        order, aside = self.random(0).permutation(len(store)), min(-(-len(store) // 20), most_aside)
        return Split(store, order[aside:]), Split(store, order[:aside])

    def saver(
        self,
        checkpoint: Checkpoint,
        embedder: Embedder,
        head: Callable[[], Mapping[str, Tensor]] = dict,
    ) -> Callable[[Path], None]:
        return lambda folder: save_embedder(
            folder, embedder, checkpoint.tokenizer, checkpoint, head()
        )
