"""Score passages by the mean log-probability of a query's tokens after each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_cache import cached_model
from searchlab.checkpoints.model_files import Identified
from searchlab.checkpoints.names import full_name
from searchlab.devices import search_device
from searchlab.encoders.pair_scorer import PairScorer
from searchlab.models.weight_files import tensor_files, weights_in
from searchlab.tasks.language_model import LanguageModel
from searchlab.tasks.task_table import open_task

_MAX_TOKENS = 256  # of a passage and the query, however many positions the model has


@dataclass(frozen=True)
class _GptFiles(Identified):
    name: str
    folder: Path

    def files(self) -> list[Path]:
        others = (self.folder / file for file in ("config.json", "tokenizer.json"))
        return [*tensor_files(weights_in(self.folder)), *others]

    def _settings(self) -> str:
        return ""


class QueryLikelihood(PairScorer):
    def __init__(self, name: str, device: str) -> None:
        self._gpt = gpt = open_task(name, LanguageModel, device)
        super().__init__("likelihood", gpt.tokenizer, min(gpt.positions, _MAX_TOKENS))
        self.model = _GptFiles(name, fetch_model(name, for_task=True))

    def score(self, query: str, passages: Sequence[str], threads: int | None) -> Floats:
        gpt = self._gpt
        wanted = gpt.tokens(f" {query}")[: gpt.positions - 1]  # A space belongs to its word.
        room = gpt.positions - len(wanted)
        pairs = [(np.append(gpt.end, gpt.tokens(text)[:room]), wanted) for text in passages]
        return np.array(gpt.log_likelihoods(pairs, threads), np.float32) / np.float32(len(wanted))


def load_query_likelihood(name: str) -> QueryLikelihood:
    """Cached like its GPT, so that it warns of long queries only once."""
    name, device = full_name(name), search_device()
    return cached_model(
        QueryLikelihood, name, device, version=open_task(name, LanguageModel, device)
    )
