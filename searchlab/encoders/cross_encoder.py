"""Score a query with passages by a cross-encoder, as sentence-transformers' CrossEncoder does."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np
import torch

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_files import wanted_files
from searchlab.checkpoints.pair_settings import pair_activation
from searchlab.encoders.backends import open_model
from searchlab.encoders.cancel_hooks import stop_between_layers
from searchlab.encoders.foreign import ForeignModel
from searchlab.encoders.foreign_encoder import ForeignScorer
from searchlab.encoders.hardware import choose_device, needing_memory
from searchlab.encoders.pair_scorer import PairScorer
from searchlab.encoders.passages import pad
from searchlab.encoders.token_batches import Streams
from searchlab.errors import SearchlabError
from searchlab.models.bert_settings import BertSettings
from searchlab.models.head_weights import load_pair_scorer

_loading = Lock()


class CrossEncoder(PairScorer):
    def __init__(self, model: Checkpoint | ForeignModel) -> None:
        self.model = model
        self._scorer = _BertScorer(model) if isinstance(model, Checkpoint) else ForeignScorer(model)
        marks = model.tokenizer.num_special_tokens_to_add(is_pair=True)
        super().__init__("cross", model.tokenizer, model.max_tokens - marks)

    def score(self, query: str, passages: Sequence[str], threads: int | None) -> Floats:
        return self._scorer(query, passages, threads)


class _BertScorer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        if not isinstance(checkpoint.network, BertSettings):
            raise SearchlabError(f"The model {checkpoint.name} is no cross-encoder.")
        self._checkpoint = checkpoint
        self._device = choose_device("auto")
        scorer = load_pair_scorer(checkpoint.network, checkpoint.weights, checkpoint.name)
        self._streams = Streams(self._device)
        with needing_memory(checkpoint.name, self._device):
            self._module = stop_between_layers(scorer).to(self._device)
        self._gives_logits = pair_activation(checkpoint) == "Identity"

    def __call__(self, query: str, passages: Sequence[str], threads: int | None) -> Floats:
        inputs = []
        for pair in (self._checkpoint.tokenizer.encode(query, passage) for passage in passages):
            both = np.array([pair.ids, pair.type_ids], np.int32).T  # (tokens, 2)
            # A passage that was cut inside a word can come to a token or two more.
            inputs.append(np.delete(both, slice(self._checkpoint.max_tokens - 1, -1), axis=0))
        return np.array(self._streams.run(self._run, inputs, threads), np.float32)

    @torch.inference_mode()
    def _run(self, inputs: list[Ints]) -> list[float]:
        both, mask = (torch.from_numpy(own).to(self._device) for own in pad(inputs))
        logits = self._module(both[..., 0], mask, both[..., 1])[:, 0]
        scores: list[float] = (logits if self._gives_logits else logits.sigmoid()).tolist()
        return scores


def load_cross_encoder(name: str) -> CrossEncoder:
    """It stays loaded until its files change."""
    with _loading:
        folder = fetch_model(name, for_pairs=True)
        return _load(name, folder, tuple(file.stat().st_mtime_ns for file in wanted_files(folder)))


@lru_cache(maxsize=2)
def _load(name: str, folder: Path, _changed: tuple[int, ...]) -> CrossEncoder:
    return CrossEncoder(open_model(name, folder, for_pairs=True))
