"""Run a network over many inputs: in batches of like length, several batches at once."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from contextvars import copy_context
from threading import RLock
from typing import TypeVar

import numpy as np
import torch

from searchlab.arrays import Longs
from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.encoders.hardware import is_out_of_memory
from searchlab.errors import SearchlabError
from searchlab.threads import use_any_core

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Item = TypeVar("Item", bound=Sized)  # Its length is in tokens.
RunBatch = Callable[[list[Item]], Sequence[Result]]
BatchResults = Generator[tuple[Longs, Sequence[Result]], None, None]

# On a CPU a batch's activations should stay in cache; a GPU wants all the work that it can get.
_CORE_BUDGET, _LEAST_CARD_BUDGET, _MOST_CARD_BUDGET = 512, 4096, 65536
_CARD_BYTES_A_TOKEN = 400_000  # 16,384 tokens for a card of 8 GB
_MOST_SCALED = 1 << 18  # Some CUDA kernels count a tensor's numbers in 32 bits.
_LEAST_TAPERED, _MOST_PADDING = 256, 32  # tokens of a batch
_thread_count_lock = RLock()  # torch has one thread count for the whole process.


def token_budget(device: torch.device) -> int:
    """By a card's whole memory, so that its batches do not vary with what else is running."""
    if device.type != "cuda":
        return _CORE_BUDGET
    tokens: int = torch.cuda.get_device_properties(device).total_memory // _CARD_BYTES_A_TOKEN
    return min(max(1 << tokens.bit_length() - 1, _LEAST_CARD_BUDGET), _MOST_CARD_BUDGET)


class BatchRunner:
    """It keeps a token budget for its device, and halves it whenever memory runs out."""

    def __init__(self, device: torch.device, scale: int = 1) -> None:
        self._device = device
        self._budget = min(scale * token_budget(device), _MOST_SCALED)

    def run(
        self, run: RunBatch[Item, Result], inputs: Sequence[Item], threads: int | None
    ) -> list[Result]:
        """A result for each input, in order."""
        results: dict[int, Result] = {}
        with closing(self.batches(run, inputs, threads)) as batches:
            for places, batch in batches:
                results.update(zip(places.tolist(), batch, strict=True))
        return [results[place] for place in range(len(inputs))]

    def batches(
        self, run: RunBatch[Item, Result], inputs: Sequence[Item], threads: int | None
    ) -> BatchResults[Result]:
        """The places of each batch's inputs, and their results. Closing it cancels the rest."""
        is_left = np.ones(len(inputs), bool)
        while len(left := np.flatnonzero(is_left)):
            rest = [inputs[place] for place in left.tolist()]
            try:
                with closing(self._in_streams(run, rest, threads)) as done:
                    for places, results in done:
                        is_left[left[places]] = False
                        yield left[places], results
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self._budget == 1:
                    raise SearchlabError(
                        f"{self._device} has too little memory for one passage."
                    ) from None
                self._budget //= 2
                log.info(
                    "%s ran out of memory; batches now have %d tokens.", self._device, self._budget
                )
            if is_left.any():  # cuBLAS allocates outside torch, which keeps what it has freed.
                torch.cuda.empty_cache()

    def _in_streams(
        self, run: RunBatch[Item, Result], inputs: Sequence[Item], threads: int | None
    ) -> BatchResults[Result]:
        """Each core runs a separate batch, since cores that share one must wait for each other.

        On a GPU, the second stream prepares a batch while the first runs.
        """
        lengths = np.array(list(map(len, inputs)), np.int64)
        with cancellable() as cancelled:
            context = copy_context()

        def run_batch(batch: Longs) -> Sequence[Result]:
            return context.copy().run(run, [inputs[place] for place in batch])

        with _one_thread_each(threads) if self._device.type == "cpu" else nullcontext(2) as streams:
            stop_if_cancelled()  # It may have waited long for the lock.
            batches = list(self._batched(lengths, streams))
            pool = ThreadPoolExecutor(streams, initializer=use_any_core)
            try:
                for batch, results in zip(batches, pool.map(run_batch, batches), strict=True):
                    yield batch, results
                    stop_if_cancelled()
            finally:
                cancelled.set()  # Running batches end at their next layer.
                pool.shutdown(cancel_futures=True)

    def _batched(self, lengths: Longs, streams: int) -> Iterator[Longs]:
        return batch_by_tokens(lengths, self._budget)


class TaperingRunner(BatchRunner):
    """For kernels that keep their activations in the cache, however large a batch is.

    Large batches need less Python. But the last ones are small, so that the cores finish together.
    """

    def _batched(self, lengths: Longs, streams: int) -> Iterator[Longs]:
        longest_first = np.argsort(-lengths, kind="stable")
        ordered, start, left = lengths[longest_first], 0, int(lengths.sum())
        while start < len(ordered):
            longest = int(ordered[start])
            budget = min(max(left // (2 * streams), _LEAST_TAPERED), self._budget)
            candidates = ordered[start : start + max(budget // longest, 1)]
            size = int(np.count_nonzero(np.cumsum(longest - candidates) <= _MOST_PADDING))
            yield longest_first[start : start + size]
            start, left = start + size, left - int(candidates[:size].sum())


class SerialRunner(BatchRunner):
    """One batch at a time, on the calling thread, for a library that threads cannot share."""

    def __init__(self, device: torch.device, budget: int) -> None:
        self._device, self._budget = device, budget

    def _in_streams(
        self, run: RunBatch[Item, Result], inputs: Sequence[Item], threads: int | None
    ) -> BatchResults[Result]:
        for batch in batch_by_tokens(np.array(list(map(len, inputs)), np.int64), self._budget):
            yield batch, run([inputs[place] for place in batch])


@contextmanager
def _one_thread_each(streams: int | None) -> Iterator[int]:
    with _thread_count_lock:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield streams or usual
        finally:
            torch.set_num_threads(usual)


def batch_by_tokens(lengths: Longs, budget: int) -> Iterator[Longs]:
    """Group inputs of like length, so that a padded batch has at most `budget` tokens."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        size = max(1, budget // int(lengths[longest_first[start]]))
        yield longest_first[start : start + size]
        start += size
