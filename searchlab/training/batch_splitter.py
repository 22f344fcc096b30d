"""When a batch does not fit in the device's memory, run it in parts."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from searchlab.encoders.hardware import is_out_of_memory
from searchlab.training.data.samplers import TrainingBatch

log = logging.getLogger(__name__)

Result = TypeVar("Result")
WeightedBatches = list[tuple[TrainingBatch, float]]  # The weights add up to 1.


class BatchSplitter:
    """It doubles the parts of a batch whenever memory runs out, and keeps that number.

    A step still has the same examples, so a run's position does not depend on its parts, and each
    process can have its own number of them.
    """

    def __init__(self) -> None:
        self._parts = 1

    def run(
        self, work: Callable[[WeightedBatches], Result], batches: Sequence[TrainingBatch]
    ) -> Result:
        """`work` may be called again after it has failed halfway."""
        weighted = self._split(batches)
        while True:
            try:
                return work(weighted)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self._parts *= 2
                failed, weighted = weighted, self._split(batches)
                if len(weighted) == len(failed):
                    raise
            # Only now has the traceback let go of its tensors. cuBLAS cannot use torch's cache.
            torch.cuda.empty_cache()
            log.info("Memory ran out, so a batch now runs in up to %d parts.", self._parts)

    def _split(self, batches: Sequence[TrainingBatch]) -> WeightedBatches:
        weighted: WeightedBatches = []
        for batch in batches:
            parts = batch.split(self._parts) if batch.split and self._parts > 1 else [batch]
            tokens = [max(part.tokens, 1) for part in parts]
            shares = (count / sum(tokens) / len(batches) for count in tokens)
            weighted += zip(parts, shares, strict=True)
        return weighted
