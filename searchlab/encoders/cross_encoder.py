"""Score a query with passages by a cross-encoder, as sentence-transformers' CrossEncoder does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.checkpoint import Checkpoint, pair_activation, read_checkpoint
from searchlab.checkpoints.hub import fetch_model, require_library
from searchlab.checkpoints.model_cache import cached_model, folder_version
from searchlab.devices import search_device
from searchlab.encoders.foreign import ForeignModel, TextInput, library_lock
from searchlab.encoders.hardware import (
    choose_device,
    choose_precision,
    needing_memory,
    stop_between_layers,
)
from searchlab.encoders.pair_scorer import PairScorer
from searchlab.encoders.passages import pad
from searchlab.encoders.token_batches import BatchRunner
from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.task_heads import load_pair_scorer


class CrossEncoder(PairScorer):
    model: Checkpoint | ForeignModel

    def __init__(self, model: Checkpoint | ForeignModel, device: torch.device) -> None:
        self.model, self._device = model, device
        marks = model.tokenizer.num_special_tokens_to_add(is_pair=True)
        super().__init__("cross", model.tokenizer, model.max_tokens - marks)


class _NativeCrossEncoder(CrossEncoder):
    def __init__(self, checkpoint: Checkpoint, device: torch.device, may_round: bool) -> None:
        self._gives_logits = pair_activation(checkpoint) == "Identity"
        scorer = load_pair_scorer(checkpoint.network, checkpoint.weights, checkpoint.name)
        super().__init__(checkpoint, device)
        self._max_tokens, self._runner = checkpoint.max_tokens, BatchRunner(self._device)
        if may_round and choose_precision("auto", device) == "int16":
            from searchlab.encoders.integer_layers import use_integer_products

            use_integer_products(scorer.encoder, 16)
        stop_between_layers(scorer)
        with needing_memory(checkpoint.name, self._device):
            self._module = scorer.to(self._device)

    def score(self, query: str, passages: Sequence[str], threads: int | None) -> Floats:
        inputs = []
        for pair in (self._tokenizer.encode(query, passage) for passage in passages):
            both = np.array([pair.ids, pair.type_ids], np.int32).T  # (tokens, 2)
            # A passage that was cut inside a word can come to a token or two more.
            inputs.append(np.delete(both, slice(self._max_tokens - 1, -1), axis=0))
        return np.array(self._runner.run(self._run, inputs, threads), np.float32)

    @torch.inference_mode()
    def _run(self, inputs: list[Ints]) -> list[float]:
        both, mask = (torch.from_numpy(array).to(self._device) for array in pad(inputs))
        logits = self._module(both[..., 0], mask, both[..., 1])[:, 0]
        scores: list[float] = (logits if self._gives_logits else logits.sigmoid()).tolist()
        return scores


class _ForeignCrossEncoder(CrossEncoder):
    model: ForeignModel

    def __init__(self, model: ForeignModel, device: torch.device) -> None:
        if model.library_model.num_labels != 1:
            raise SearchlabError(f"The model {model.name} does not give one score for a pair.")
        super().__init__(model, device)
        self._runner = model.runner(device)
        with needing_memory(model.name, device):
            model.library_model.to(device)

    def score(self, query: str, passages: Sequence[str], threads: int | None) -> Floats:
        def run(batch: list[TextInput]) -> list[float]:
            pairs, device = [(query, item.text) for item in batch], str(self._device)
            with library_lock:
                scores = self.model.library_model.predict(
                    pairs, batch_size=len(pairs), show_progress_bar=False, device=device
                )
            return list(scores)

        inputs = [TextInput(text, len(self._tokenizer.encode(query, text))) for text in passages]
        return np.array(self._runner.run(run, inputs, threads), np.float32)


def load_cross_encoder(name: str, may_round: bool = False) -> CrossEncoder:
    """It stays loaded until its files change. If it `may_round`, a CPU may multiply in int16."""
    device, folder = choose_device(search_device()), fetch_model(name, for_pairs=True)
    return cached_model(_load, name, folder, device, may_round, version=folder_version(folder))


def _load(name: str, folder: Path, device: torch.device, may_round: bool) -> CrossEncoder:
    try:
        checkpoint = read_checkpoint(name, folder)
        pair_activation(checkpoint)
    except UnsupportedModelError as error:
        require_library(error, is_its_model=True)
        return _ForeignCrossEncoder(ForeignModel(name, folder, for_pairs=True), device)
    return _NativeCrossEncoder(checkpoint, device, may_round)
